"""Decoding: any image to upright 8-bit RGB. Training and prediction both enter here."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

MAX_PIXELS = 256_000_000
MAX_FILE_BYTES = 2**31
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")
_ORIENTATION_TAG = 274
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

_pillows_limit = threading.Lock()

Range = tuple[float, float]
Pixels = NDArray[np.uint8]
Content = bytes | NDArray[Any]  # a file's, or H x W x C samples


class UnreadableError(Exception):
    """Why one file gives no picture."""


class _Samples(NamedTuple):
    """H x W x bands values that Pillow would cut to 8 bits or refuse."""

    colour: NDArray[Any]
    alpha: NDArray[Any] | None
    white: float | None = None  # where custom fixes it, as 1 for floats in memory


class _Opened(NamedTuple):
    content: Image.Image | _Samples
    orientation: Any = None
    remark: str = ""


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except UnreadableError:
        raise
    except UnidentifiedImageError as error:
        raise UnreadableError("not an image in a supported format") from error
    except Image.DecompressionBombError as error:
        raise UnreadableError(f"more than {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # decoders raise all sorts on damaged files
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise UnreadableError(reason) from error


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(f"{width} x {height} is more than {MAX_PIXELS:,} pixels")


def _split_alpha(values: NDArray[Any], has_alpha: bool) -> _Samples:
    values = np.atleast_3d(values)
    return _Samples(values[..., :-1], values[..., -1:]) if has_alpha else _Samples(values, None)


def _open_tiff(content: bytes) -> _Opened:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page, series = file.pages.first, file.series[0]
        _check_size(page.imagewidth, page.imagelength)
        planes = series.sizes.get("channel", 1) if page.samplesperpixel == 1 else 1
        if (bands := page.samplesperpixel * planes) > 4:
            raise UnreadableError(f"{bands} bands; save the three that matter as an RGB image")
        has_alpha = any(kind > 0 for kind in page.extrasamples)
        remark = "only the first page is used" if len(file.pages) > planes else ""
        if bands == 4 and not has_alpha and page.photometric != tifffile.PHOTOMETRIC.SEPARATED:
            remark = "only the first three of four bands are used"
        plain_bands = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK and bands > 1
        if page.bitspersample <= 8 and not plain_bands:
            return _Opened(_open_with_pillow(content), remark=remark)
        first = series if planes > 1 else page
        values = first.asarray()
        kept = [axis for axis in first.axes if axis in "YXCS"]
        values = values[tuple(slice(None) if axis in kept else 0 for axis in first.axes)]
        values = np.moveaxis(values, [kept.index("Y"), kept.index("X")], [0, 1])
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
            values = ~values
        return _Opened(_split_alpha(values, has_alpha), page.tags.valueof(_ORIENTATION_TAG), remark)


def _open_with_pillow(content: bytes) -> Image.Image:
    """Pillow's limit is below a 200-megapixel phone's photographs, and belongs to the host program.

    So it is raised only while a header is read, or a TIFF that passes it is loaded.
    """
    Image.init()
    with _pillows_limit:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, 4 * MAX_PIXELS
        try:
            image = Image.open(
                io.BytesIO(content), formats=[f for f in _FORMATS if f in Image.OPEN]
            )
            _check_size(*image.size)
            if image.format == "TIFF" and image.width * image.height > (limit or MAX_PIXELS):
                image.load()
            return image
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _open_array(values: NDArray[Any]) -> _Opened:
    height, width, bands = values.shape
    _check_size(width, height)
    if not values.size or bands > 4 or values.dtype.kind not in "buif":
        raise UnreadableError(f"{values.dtype} values of shape {values.shape} are no picture")
    if values.dtype in (np.uint8, np.bool_):
        return _Opened(Image.fromarray(values[..., 0] if bands == 1 else values))
    samples = _split_alpha(values, bands in (2, 4))
    # Programs hold 8-bit pictures as floats up to 1, or in any wide type up to 255.
    if values.dtype.itemsize > 2 or values.dtype.kind == "f":
        low, high = _own_range(values)
        if low > -0.01 and high < 255.5:
            samples = samples._replace(white=1 if high < 1.01 and values.dtype.kind == "f" else 255)
    return _Opened(samples)


def _open(content: Content) -> _Opened:
    """Parse the header; decode too only if the samples are not plain 8-bit ones."""
    if not isinstance(content, bytes):
        return _open_array(content)
    if content[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        return _open_tiff(content)
    image = _open_with_pillow(content)
    # Pillow drops the low byte of 16-bit colour PNGs, and misreads their transparent colour.
    keyed = image.mode != "P" and "transparency" in image.info
    if image.format == "PNG" and (content[24] == 16 or keyed):
        import imagecodecs

        values = np.atleast_3d(imagecodecs.png_decode(content))
        samples = _split_alpha(values, values.shape[2] in (2, 4))
    elif image.mode[0] in "IF":
        samples = _Samples(np.atleast_3d(np.asarray(image)), None)
    else:
        several = image.format != "MPO" and getattr(image, "is_animated", False)
        return _Opened(image, remark="only the first frame is used" if several else "")
    return _Opened(samples, image.getexif().get(_ORIENTATION_TAG))


def _own_range(values: NDArray[Any]) -> Range:
    """The values' range, less one in ten thousand at each end for hot pixels."""
    stride = max(1, max(values.shape[:2]) // 1024)
    sample = values[::stride, ::stride]
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        raise UnreadableError("no finite values")
    low, high = np.quantile(sample, [1e-4, 1 - 1e-4], method="nearest")
    return float(low), float(high)


def examine(content: Content) -> tuple[Range | None, str]:
    """The range of an image of more than 8 bits, and anything to tell the user about the file."""
    with explained():
        samples, _, remark = _open(content)
        if not isinstance(samples, _Samples) or samples.colour.dtype == np.uint8:
            return None, remark
        return (0, samples.white) if samples.white else _own_range(samples.colour), remark


def _to_image(samples: _Samples, intensity: Range | None) -> Image.Image:
    colour, alpha, white = samples
    full = white or (float(np.iinfo(colour.dtype).max) if colour.dtype.kind in "iu" else 1.0)
    if colour.dtype == np.uint8:
        intensity = (0, 255)
    elif intensity is None:
        low, high = _own_range(colour)
        if not white and (low < 0 or high > full or high < full / 16):
            raise UnreadableError(
                f"{colour.dtype} values from {low:g} to {high:g} would lose their contrast, "
                "because the model was fitted on 8-bit images; save it as 8-bit"
            )
        intensity = (0, full)
    low, high = intensity
    scaled = (colour[..., :3].astype(np.float32) - low) * (255 / (high - low or 1))
    scaled = np.nan_to_num(scaled, copy=False).clip(0, 255)
    if scaled.shape[2] == 2:
        scaled = np.pad(scaled, ((0, 0), (0, 0), (0, 1)))
    if alpha is not None:
        scaled = 255 + (scaled - 255) * (alpha / np.float32(full))
    pixels = scaled.round().astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def decode(content: Content, side: int | None = None, intensity: Range | None = None) -> Pixels:
    """H x W x 3 pixels, or side x side x 3 with the whole image resized to that square.

    Transparency lies on white. Samples of more than 8 bits are mapped from `intensity` to 0-255.
    """
    with explained():
        image, orientation, _ = _open(content)
        if isinstance(image, _Samples):
            image = _to_image(image, intensity)
        else:
            if side:  # a JPEG decodes several times faster at 1/2, 1/4 or 1/8 scale
                image.draft(None, (side * 5 // 4, side * 5 // 4))
            image.load()
            orientation = image.getexif().get(_ORIENTATION_TAG)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        if image.mode != "RGB":
            image = image.convert("RGB")
        if side:
            image = image.resize((side, side), Image.Resampling.BICUBIC, reducing_gap=3)
        if orientation in _TO_UPRIGHT:
            image = image.transpose(_TO_UPRIGHT[orientation])
        return np.asarray(image)
