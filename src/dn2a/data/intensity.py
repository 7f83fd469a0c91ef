"""From samples of any depth to 8 bits, by rules that hold for a whole data set."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dn2a._util.notices import warn
from dn2a._util.pixel_rules import PixelRules
from dn2a.data.memory import strips
from dn2a.data.samples import Origin, Samples, opaque_level
from dn2a.data.unreadable import UnreadableError

# A deep image's range in each channel, and its type's full scale. What it lacks is NaN.
EXTENT = np.dtype([("low", "f8", 3), ("high", "f8", 3), ("white", "f8"), ("origin", "f8")])
_HOT_PIXELS = 1e-4  # the share left out at each end of an image's range
_UNEQUAL = 8  # a channel with this many times less than the whole range gets its own


class Extent(NamedTuple):
    """A row of `EXTENT`."""

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    white: float
    origin: Origin


class _Scale(NamedTuple):
    """The values that become 0 and 255."""

    low: Any
    high: Any


def _is_nodata(values: NDArray[Any], nodata: float) -> NDArray[np.bool_]:
    if values.dtype.kind != "f":
        return np.asarray(values == nodata)
    # The tag is text, and often has fewer digits than the value.
    return np.isclose(values.astype(np.float64), nodata, rtol=1e-5, atol=0)


def _channel_values(samples: Samples) -> list[NDArray[np.float64]]:
    """For each channel, the values that are data, from a grid of about a million pixels."""
    height, width, _ = samples.colour.shape
    stride = max(1, int((height * width) ** 0.5) // 724)
    channels = np.moveaxis(samples.colour[::stride, ::stride, :3], 2, 0)
    found = [channel[np.isfinite(channel)].astype(np.float64) for channel in channels]
    if samples.nodata is not None:
        return [values[~_is_nodata(values, samples.nodata)] for values in found]
    if not any(map(len, found)):
        raise UnreadableError("no finite values")
    return found


def _eight_bit_scale(values: NDArray[np.float64], dtype: np.dtype[Any]) -> _Scale | None:
    """The scale of an 8-bit picture that was only widened, so that all values lie on its levels."""
    low, high = values.min(), values.max()
    scales = [_Scale(0, 65535)]
    if dtype.kind == "i":
        scales.append(_Scale(-32768, 32767))
    if dtype.kind == "f" and ((values > 0) & (values < 1)).any():
        scales.append(_Scale(0, 1))
    for scale in scales:
        if scale.low <= low < high <= scale.high and high - low > (scale.high - scale.low) / 256:
            levels = (values - scale.low) * (255 / (scale.high - scale.low))
            if np.abs(levels - levels.round()).max() < 1e-4:
                return scale
    return None


def _usual_white(
    values: NDArray[np.float64], dtype: np.dtype[Any], low: float, high: float
) -> float:
    """Programs hold pictures as floats up to 1, or in any wide type up to 255."""
    if dtype.kind == "f":
        if low > -0.1 and high < 1.1:
            return 1
        is_picture = low > -0.5 and high < 255.5 and (high > 16 or (values % 1 == 0).all())
        return 255 if is_picture else np.nan
    if low < 0:
        return np.nan
    wide = (255, 65535) if dtype.itemsize > 2 else ()
    return next(white for white in (*wide, np.iinfo(dtype).max) if high <= white)


def _measure(samples: Samples) -> Extent | _Scale:
    """A deep image's extent, or the scale of one that holds only 8 bits."""
    dtype = samples.colour.dtype
    if dtype.itemsize == 1:
        return _Scale(-128, 127) if dtype.kind == "i" else _Scale(0, samples.white or 255)
    channels = _channel_values(samples)
    values = np.concatenate(channels)
    if not values.size:  # nothing but nodata
        return _Scale(0, 255)
    if samples.white in (None, 65535) and (scale := _eight_bit_scale(values, dtype)):
        return scale
    ends = np.full((3, 2), np.nan)
    for number, own in enumerate(channels):
        if own.size:
            rows = number if len(channels) > 1 else slice(None)
            ends[rows] = np.quantile(own, [_HOT_PIXELS, 1 - _HOT_PIXELS], method="nearest")
    white = samples.white or _usual_white(values, dtype, np.nanmin(ends), np.nanmax(ends))
    origin = samples.origin
    if origin == Origin.PROGRAM and white > 255:
        origin = Origin.FILE
    elif origin == Origin.FILE and (white == 255 or samples.nodata is not None):
        origin = Origin.INSTRUMENT
    return Extent(ends[:, 0], ends[:, 1], white, origin)


def extent_of(samples: Samples) -> Extent | None:
    found = _measure(samples)
    return found if isinstance(found, Extent) else None


def _fills_its_type(extents: NDArray[np.void], beside_8_bit: bool) -> bool:
    """Whether images with one white keep enough contrast when 0 to that white becomes 0 to 255."""
    white, origin = extents["white"][0], extents["origin"].min()
    low, high = np.nanmin(extents["low"]) / white, np.nanmax(extents["high"]) / white
    if origin == Origin.PROGRAM:
        return True
    if low < -0.01 or high > 1.01:
        return False
    if beside_8_bit:
        return bool(high > 1 / 16 and high - low > 1 / 32)
    # Cameras write up to 14 bits into 16.
    return bool(origin == Origin.FILE and high > 1 / 4 and high - low > 1 / 8)


def rules_for(extents: NDArray[np.void]) -> PixelRules:
    """The rules for a data set, from a row for each of its readable images."""
    deep = extents[~np.isnan(extents["origin"])]
    if not len(deep):
        return PixelRules()
    lows, highs = np.fmin.reduce(deep["low"]), np.fmax.reduce(deep["high"])
    low, high = float(np.nanmin(lows)), float(np.nanmax(highs))
    telling = deep[(np.nan_to_num(deep["high"]) != 0).any(axis=1)]  # black is black in any type
    telling = telling if len(telling) else deep
    whites = np.unique(telling["white"]).tolist()
    # Floats of which only some stay below 1 are measurements on one scale.
    known = not np.isnan(whites).any() and not {1, 255} <= set(whites)
    white = max(whites) if known else None

    spans = np.nan_to_num(highs - lows)
    in_memory = (telling["origin"] == Origin.PROGRAM).all() and known
    if ((spans > 0) & (spans * _UNEQUAL < high - low)).any() and not in_memory:
        lows, spans = np.nan_to_num(lows), np.where(spans > 0, spans, high - low)
        red, green, blue = zip(lows.tolist(), (lows + spans).tolist(), strict=True)
        return PixelRules((red, green, blue), white)
    beside_8_bit = len(deep) < len(extents)
    if white and all(_fills_its_type(telling[telling["white"] == w], beside_8_bit) for w in whites):
        return PixelRules((0.0, white), white)
    if beside_8_bit:
        warn(
            f"Note: the images of more than 8 bits span {low:g} to {high:g}, which is not the "
            "scale of their type, so they may look unlike the 8-bit ones"
        )
    return PixelRules((low, high), white)


def _scale_of_type(own: Extent, dtype: np.dtype[Any]) -> _Scale:
    low, high = np.nanmin(own.low), np.nanmax(own.high)
    is_blank = low == high and (high * 255 / own.white) % 1 == 0
    if own.white > 0 and (own.origin == Origin.PROGRAM or is_blank or high >= own.white / 16):
        return _Scale(0, own.white)
    raise UnreadableError(
        f"{dtype} values from {low:g} to {high:g} would lose their contrast, "
        "because the model was fitted on 8-bit images; save it as 8-bit"
    )


def _scale_for(samples: Samples, rules: PixelRules) -> _Scale:
    own = _measure(samples)
    if isinstance(own, _Scale):
        return own
    if rules.intensity is None:
        return _scale_of_type(own, samples.colour.dtype)
    ends = np.array(rules.intensity).T
    if own.white > 0 and rules.white:
        if rules.intensity == (0, rules.white):
            return _Scale(0, own.white)
        if {own.white, rules.white} == {1, 65535}:  # 16 bits as floats up to 1, or the reverse
            ends = ends * own.white / rules.white
    return _Scale(*ends)


def to_8_bit(samples: Samples, rules: PixelRules) -> Image.Image:
    """A grey or RGB image, with alpha if the samples have it. What is no data is black."""
    low, high = (np.asarray(end, np.float64) for end in _scale_for(samples, rules))
    gain = 255 / np.where(high > low, high - low, 1)
    height, width, bands = samples.colour.shape
    colours = 1 if bands == 1 and not low.ndim else 3
    pixels = np.zeros((height, width, colours + (samples.alpha is not None)), np.uint8)
    if bands == 2 and low.ndim:
        low, gain = low[:2], gain[:2]
    opaque = None
    if samples.alpha is not None:
        opaque = opaque_level(samples.alpha) or samples.white or np.iinfo(samples.alpha.dtype).max
    for rows in strips(height, width):
        values = samples.colour[rows, :, :3]
        with np.errstate(all="ignore"):
            scaled = (values - low) * gain
            if samples.alpha is not None:
                share = np.nan_to_num(samples.alpha[rows] / np.float64(opaque)).clip(0, 1)
                pixels[rows, :, -1:] = (255 * share).round()
                if samples.premultiplied:
                    scaled /= share
        scaled = np.nan_to_num(255 - scaled if samples.inverted else scaled, copy=False)
        if samples.nodata is not None:
            missing = _is_nodata(values, samples.nodata)
            if values.dtype.itemsize == 1:  # with so few levels, data takes that value too
                missing = np.asarray(missing.all(axis=2, keepdims=True))
            scaled = np.where(missing, 0, scaled)
        pixels[rows, :, : scaled.shape[2]] = scaled.clip(0, 255).round()
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
