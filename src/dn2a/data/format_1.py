"""Images as runs and models of format 1 read them, faults included. The pixels must not change."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from dn2a._util.pixel_rules import Intensity, Range
from dn2a.data.formats.common import open_with_pillow
from dn2a.data.formats.tiff import is_tiff
from dn2a.data.memory import Claim
from dn2a.data.samples import Content, Opened, Samples, split_alpha
from dn2a.data.unreadable import UnreadableError, check_bands, check_size


def _open_tiff(content: bytes, claim: Claim) -> Opened:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page, series = file.pages.first, file.series[0]
        check_size(page.imagewidth, page.imagelength)
        planes = series.sizes.get("channel", 1) if page.samplesperpixel == 1 else 1
        check_bands(bands := page.samplesperpixel * planes)
        claim(16 * bands * page.imagewidth * page.imagelength)
        has_alpha = any(kind > 0 for kind in page.extrasamples)
        remark = "only the first page is used" if len(file.pages) > planes else ""
        if bands == 4 and not has_alpha and page.photometric != tifffile.PHOTOMETRIC.SEPARATED:
            remark = "only the first three of four bands are used"
        plain_bands = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK and bands > 1
        if page.bitspersample <= 8 and not plain_bands:
            return Opened(open_with_pillow(content, claim), remark=remark)
        first = series if planes > 1 else page
        values = first.asarray()
        kept = [axis for axis in first.axes if axis in "YXCS"]
        values = values[tuple(slice(None) if axis in kept else 0 for axis in first.axes)]
        values = np.moveaxis(values, [kept.index("Y"), kept.index("X")], [0, 1])
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
            values = ~values
        orientation = page.tags.valueof(ExifTags.Base.Orientation)
        return Opened(split_alpha(values, has_alpha), orientation, remark)


def open_image(content: Content, claim: Claim) -> Opened:
    if not isinstance(content, bytes):
        if content.dtype != np.uint16 or not content.size or content.shape[2] > 4:
            raise UnreadableError("no file of format 1 holds such an array")
        return Opened(split_alpha(content, content.shape[2] in (2, 4)))
    if is_tiff(content):
        return _open_tiff(content, claim)
    image = open_with_pillow(content, claim)
    keyed = image.mode != "P" and "transparency" in image.info
    if image.format == "PNG" and (content[24] == 16 or keyed):
        import imagecodecs

        claim(48 * image.width * image.height)
        values = np.atleast_3d(imagecodecs.png_decode(content))
        samples = split_alpha(values, values.shape[2] in (2, 4))
    elif image.mode[0] in "IF":
        claim(24 * image.width * image.height)
        samples = Samples(np.atleast_3d(np.asarray(image)))
    else:
        several = image.format != "MPO" and getattr(image, "is_animated", False)
        return Opened(image, remark="only the first frame is used" if several else "")
    return Opened(samples, image.getexif().get(ExifTags.Base.Orientation))


def own_range(values: NDArray[Any]) -> Range:
    stride = max(1, max(values.shape[:2]) // 1024)
    sample = values[::stride, ::stride]
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        raise UnreadableError("no finite values")
    low, high = np.quantile(sample, [1e-4, 1 - 1e-4], method="nearest")
    return float(low), float(high)


def to_8_bit(samples: Samples, intensity: Intensity | None) -> Image.Image:
    colour, alpha = samples.colour, samples.alpha
    full = float(np.iinfo(colour.dtype).max) if colour.dtype.kind in "iu" else 1.0
    if colour.dtype == np.uint8:
        intensity = (0, 255)
    elif intensity is None:
        low, high = own_range(colour)
        if low < 0 or high > full or high < full / 16:
            raise UnreadableError(
                f"{colour.dtype} values from {low:g} to {high:g} would lose their contrast, "
                "because the model was fitted on 8-bit images; save it as 8-bit"
            )
        intensity = (0, full)
    low, high = np.ravel(intensity).tolist()
    scaled = (colour[..., :3].astype(np.float32) - low) * (255 / (high - low or 1))
    scaled = np.nan_to_num(scaled, copy=False).clip(0, 255)
    if scaled.shape[2] == 2:
        scaled = np.pad(scaled, ((0, 0), (0, 0), (0, 1)))
    if alpha is not None:
        scaled = 255 + (scaled - 255) * (alpha / np.float32(full))
    pixels = scaled.round().astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
