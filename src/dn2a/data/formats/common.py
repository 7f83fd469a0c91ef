"""The formats that Pillow opens, and the forms of them that it would cut to 8 bits."""

import io
import re
import threading
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile

from dn2a.data.memory import Claim
from dn2a.data.samples import Opened, Samples, split_alpha
from dn2a.data.unreadable import MAX_PIXELS, UnreadableError, check_size, explained

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")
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


def open_with_pillow(content: bytes, claim: Claim) -> ImageFile.ImageFile:
    """Pillow's limit is below a 200-megapixel phone's photographs, and belongs to the host program.

    So it is raised only while a header is read, or a TIFF that passes it is loaded.
    """
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":  # opening allocates two canvases
        claim(20 * min(_webp_pixels(content), MAX_PIXELS))
    Image.init()
    with _pillows_limit:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, 4 * MAX_PIXELS
        try:
            image = Image.open(
                io.BytesIO(content), formats=[f for f in _FORMATS if f in Image.OPEN]
            )
            check_size(*image.size)
            if image.format == "TIFF" and image.width * image.height > (limit or MAX_PIXELS):
                image.load()
            return image
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _webp_pixels(content: bytes) -> int:
    """Each kind of first chunk holds width and height at its own place, in its own bits."""
    places = {b"VP8X": (24, 24, 24), b"VP8L": (21, 14, 14), b"VP8 ": (26, 16, 14)}
    start, shift, bits = places.get(content[12:16], (0, 0, 0))
    both = int.from_bytes(content[start : start + 6], "little")
    return (both % 2**bits + 1) * ((both >> shift) % 2**bits + 1)


def orientation_of(image: Image.Image) -> Any:
    """A broken EXIF block costs only the orientation. The image must be loaded, or be sound."""
    try:
        with explained():
            return image.getexif().get(ExifTags.Base.Orientation)
    except UnreadableError:
        return None


def upright(image: Image.Image, orientation: Any) -> Image.Image:
    return image.transpose(_TO_UPRIGHT[orientation]) if orientation in _TO_UPRIGHT else image


def _declared_white(image: ImageFile.ImageFile, content: bytes) -> int:
    if image.format == "PNG":
        return 2 ** content[24] - 1
    if image.format == "JPEG2000":  # the first component's depth, in the SIZ segment
        return 2 ** (content[content.index(b"\xff\x4f\xff\x51") + 42] % 128 + 1) - 1
    if image.format == "PPM" and image.mode in ("I", "RGB"):
        arguments = image.tile[0].args
        return (
            arguments[-1] if isinstance(arguments, tuple) else 65535 if image.mode == "I" else 255
        )
    return 255


def _deep_ppm(image: ImageFile.ImageFile, content: bytes) -> Samples:
    shape, start = (image.height, image.width, len(image.getbands())), image.tile[0].offset
    count = int(np.prod(shape))
    if image.tile[0].codec_name == "ppm_plain":
        values = np.array(re.sub(rb"#.*", b"", content[start:]).split()[:count], np.uint16)
    else:
        values = np.frombuffer(content, ">u2", count, start)
    return Samples(values.reshape(shape))


def open_common(content: bytes, claim: Claim) -> Opened:
    image = open_with_pillow(content, claim)
    white, profile = _declared_white(image, content), image.info.get("icc_profile")
    # Pillow misreads a PNG's transparent colour at most depths.
    keyed = image.format == "PNG" and image.mode != "P" and "transparency" in image.info
    if not (white > 255 or keyed or image.mode[0] in "IF"):
        several = image.format != "MPO" and getattr(image, "is_animated", False)
        return Opened(image, None, "only the first frame is used" if several else "", profile)

    import imagecodecs

    claim(24 * image.width * image.height)
    if image.format in ("PNG", "JPEG2000"):
        decoder = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.jpeg2k_decode
        values = np.atleast_3d(decoder(content))
        samples = split_alpha(values, values.shape[2] in (2, 4))
    elif white > 255:
        samples = _deep_ppm(image, content)
    else:
        samples = Samples(np.atleast_3d(np.asarray(image)))
    if white > 255 and samples.colour.dtype.kind == "u":
        samples = samples._replace(white=white)
    return Opened(samples, orientation_of(image), profile=profile)
