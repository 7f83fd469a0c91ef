"""An image as the browser gets it: decoded as for the model, in its own proportions."""

import io

from PIL import Image

from dn2a._util.pixel_rules import PixelRules
from dn2a.data.decoding import decode
from dn2a.data.formats.common import open_with_pillow, orientation_of
from dn2a.data.memory import decoding_one_image
from dn2a.data.samples import Content
from dn2a.data.sources import ImageSource, content_of

SIDES = {"small": 256, "large": 1600}
_TURNED = (5, 6, 7, 8)  # the EXIF orientations that swap width and height


def picture(source: ImageSource, rules: PixelRules, size: str) -> bytes:
    """A JPEG file no larger than the named size."""
    content, side, written = content_of(source), SIDES[size], io.BytesIO()
    if (shape := _jpeg_shape(content)) and min(shape) > 2 * side:
        # Only a square is decoded at a lower scale, which is several times as fast.
        square = Image.fromarray(decode(content, side, rules))
        image = square.resize([max(1, side * length // max(shape)) for length in shape])
    else:
        image = Image.fromarray(decode(content, None, rules))
        image.thumbnail((side, side))
    # Small images are shown enlarged, where compression would show too.
    image.save(written, "jpeg", quality=97 if max(image.size) < side else 88, subsampling=0)
    return written.getvalue()


def _jpeg_shape(content: Content) -> tuple[int, int] | None:
    if not (isinstance(content, bytes) and content.startswith(b"\xff\xd8")):
        return None
    with decoding_one_image() as claim:
        header = open_with_pillow(content, claim)
        return header.size[::-1] if orientation_of(header) in _TURNED else header.size
