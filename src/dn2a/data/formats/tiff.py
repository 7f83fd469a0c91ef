"""TIFF: plain 8-bit pictures through Pillow, and all others through tifffile."""

import io
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from dn2a.data.formats.common import open_with_pillow
from dn2a.data.memory import Claim
from dn2a.data.samples import Opened, Samples, without_false_alpha
from dn2a.data.unreadable import MAX_PIXELS, UnreadableError, check_bands, check_size

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

_MIN_IS_WHITE, _MIN_IS_BLACK, _PALETTE, _CMYK, _LAB = 0, 1, 3, 5, (8, 9, 10)
_PREMULTIPLIED, _NODATA_TAG = 1, 42113
# None, fax, LZW, JPEG, deflate and PackBits: what every build of Pillow reads.
_PILLOWS_COMPRESSIONS = {1, 2, 3, 4, 5, 6, 7, 8, 32771, 32773, 32946}
_UNNAMED_AXES = ("QYX", "IYX")


def is_tiff(content: bytes) -> bool:
    return content[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _axes_across_pages(file: "TiffFile") -> str | None:
    """The first series' axes with C for channels, if those are not within one page."""
    page, series = file.pages.first, file.series[0]
    if page.samplesperpixel > 1 or page.photometric > _MIN_IS_BLACK or page.bitspersample < 8:
        return None
    if "C" in series.axes:
        return series.axes
    if series.axes in _UNNAMED_AXES:
        pages, height, width = series.shape
        if width <= 16 and 2 * width <= min(pages, height):  # an H x W x C array, saved as grey
            return "YXC"
        if pages == 3 or (pages <= 4 and series.kind == "shaped"):
            return "CYX"
    return None


def _has_three_like_pages(file: "TiffFile") -> bool:
    """Pages that were written one at a time are each a series."""
    first = file.pages.first
    return (
        first.photometric == _MIN_IS_BLACK
        and first.bitspersample >= 8
        and [(s.shape, s.dtype, s.axes) for s in file.series]
        == [(first.shape, first.dtype, "YX")] * 3
    )


def _nodata(page: "TiffPage") -> float | None:
    # tifffile's own `nodata` is 0 both where none is declared and where it cannot parse one.
    try:
        return float(str(page.tags.valueof(_NODATA_TAG)).replace(",", "."))
    except ValueError:
        return None


def _is_plain(page: "TiffPage") -> bool:
    return bool(
        page.bitspersample <= 8
        and page.sampleformat == 1
        and page.compression in _PILLOWS_COMPRESSIONS
        and _nodata(page) is None
        and not page.extrasamples
        and (page.samplesperpixel == 1 or page.photometric > _MIN_IS_BLACK)
        and (page.samplesperpixel < 4 or page.photometric == _CMYK)
    )


def _channels_last(values: NDArray[Any], axes: str) -> NDArray[Any]:
    """H x W x C, from the first place on every other axis."""
    kept = [axis for axis in axes if axis in "YXCS"]
    values = values[tuple(slice(None) if axis in kept else 0 for axis in axes)]
    return np.atleast_3d(np.moveaxis(values, [kept.index("Y"), kept.index("X")], [0, 1]))


def _interpreted(values: NDArray[Any], page: "TiffPage") -> tuple[Image.Image | Samples, str]:
    if page.photometric in _LAB:
        raise UnreadableError("Lab colour in this form is not supported; save it as RGB")
    if values.dtype.kind not in "buif":
        raise UnreadableError(f"{values.dtype} values are no picture")
    values = values.view(np.uint8) if values.dtype == np.bool_ else values
    bits = page.bitspersample
    white = 2**bits - 1 if values.dtype.kind == "u" and bits <= 16 else None
    if page.photometric == _CMYK:
        full = white or (1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max)
        inks = (values[..., :4] * np.float32(255 / full)).round().clip(0, 255).astype(np.uint8)
        return Image.frombytes("CMYK", (page.imagewidth, page.imagelength), inks.tobytes()), ""

    has_alpha = any(kind > 0 for kind in page.extrasamples)
    colour, alpha = (values[..., :-1], values[..., -1:]) if has_alpha else (values, None)
    nodata, inverted = _nodata(page), page.photometric == _MIN_IS_WHITE
    if page.photometric == _PALETTE and page.colormap is not None:
        palette = (page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T).copy()
        palette[np.arange(len(palette)) == nodata] = 0
        colour, white, nodata = palette.astype(np.uint8)[colour[..., 0]], None, None
    elif inverted and white:  # on the stored scale, so that both kinds of grey share a range
        colour, inverted, nodata = white - colour, False, None if nodata is None else white - nodata
    premultiplied = _PREMULTIPLIED in page.extrasamples
    samples = Samples(colour, alpha, white, nodata=nodata, inverted=inverted)
    if colour.shape[2] == 4:
        return samples, "only the first three of four bands are used"
    return without_false_alpha(samples._replace(premultiplied=premultiplied))


def open_tiff(content: bytes, claim: Claim) -> Opened:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page, series, axes = file.pages.first, file.series[0], _axes_across_pages(file)
        one_by_one = not axes and _has_three_like_pages(file)
        shape = series.shape if axes else page.shape
        sizes = dict(zip(axes or page.axes, shape, strict=True))
        check_size(sizes["X"], sizes["Y"])
        bands = 3 if one_by_one else sizes.get("C", page.samplesperpixel)
        check_bands(bands - (page.photometric == _CMYK and bands == 5))
        if (count := math.prod(shape) * (3 if one_by_one else 1)) > 5 * MAX_PIXELS:
            raise UnreadableError(f"a stack of {count:,} values; save one plane of it")
        depth = page.dtype.itemsize if page.dtype else 8
        claim(2 * count * depth + 8 * sizes["X"] * sizes["Y"])

        used = sizes["Y"] if axes == "YXC" else bands if axes or one_by_one else 1
        remark = "only the first page is used" if len(file.pages) > used else ""
        if one_by_one or (axes == "CYX" and series.axes != axes):
            remark = remark or "grey pages are read as the channels of one picture"
        if one_by_one:
            values = np.dstack([own.asarray(maxworkers=1) for own in file.series])
        elif axes:
            values = _channels_last(series.asarray(maxworkers=1), axes)
        elif _is_plain(page):
            return Opened(open_with_pillow(content, claim), None, remark, page.iccprofile)
        else:
            values = _channels_last(page.asarray(maxworkers=1), page.axes)
        picture, on_bands = _interpreted(values, page)
        orientation = page.tags.valueof(ExifTags.Base.Orientation)
        return Opened(picture, orientation, on_bands or remark, page.iccprofile)
