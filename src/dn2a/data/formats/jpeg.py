"""JPEG data that ends too soon. Before an end marker, Pillow fills in the rest without a word."""

import re

import numpy as np
import simplejpeg
from PIL import Image

from dn2a.data.unreadable import UnreadableError

# Those of libjpeg's warnings that mean lost pixels. Cameras cause others in sound files.
_LOSS = re.compile(r"premature end|instead of RST|bad Huffman|before marker 0xd[0-7]", re.I)


def _ends_in_grey(image: Image.Image) -> bool:
    corner = image.getpixel((image.width - 1, image.height - 1))
    return all(127 <= level <= 128 for level in np.ravel(corner or 0))


def _lacks_scans(image: Image.Image, content: bytes) -> bool:
    """Whether a progressive file leaves some coefficient without its last bit."""
    finished = 0
    for scan in re.compile(rb"\xff\xda\x00.([\x01-\x04])", re.S).finditer(
        content, max(content.rfind(b"\xff\xc2"), 0)
    ):
        components = scan[1][0]
        start = scan.end() + 2 * components
        first, last, bits = content[start : start + 3].ljust(3, b"\1")
        finished += components * (last - first + 1) * (bits % 16 == 0)
    return finished < 64 * len(image.getbands())


def check_complete(image: Image.Image, content: bytes) -> None:
    """Only a loaded image that shows a sign of loss pays for a second, strict decoding."""
    if _ends_in_grey(image) or ("progressive" in image.info and _lacks_scans(image, content)):
        try:
            space = "CMYK" if image.mode == "CMYK" else "GRAY"
            simplejpeg.decode_jpeg(content, space, min_height=1, min_width=1, strict=True)
        except ValueError as error:
            if _LOSS.search(str(error)):
                raise UnreadableError("damaged: part of the JPEG data is missing") from error
