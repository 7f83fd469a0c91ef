"""Pictures for people: a numbered contact sheet."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from dn2a.data.images import Range, UnreadableError
from dn2a.data.survey import decode_files

_SIDE, _CAPTION, _GAP = 160, 22, 8


def contact_sheet(paths: NDArray[np.object_], intensity: Range | None) -> Image.Image:
    """The images in rows, numbered from 1."""
    columns = min(len(paths), max(7, math.isqrt(len(paths))))
    width, height = _SIDE + _GAP, _SIDE + _CAPTION + _GAP
    size = (columns * width + _GAP, math.ceil(len(paths) / columns) * height + _GAP)
    sheet = Image.new("RGB", size, "#eeeeee")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for index, pixels in enumerate(decode_files(paths, _SIDE, intensity, "Drawing")):
        left, top = _GAP + index % columns * width, _GAP + index // columns * height
        draw.text((left, top), str(index + 1), "black", font)
        if not isinstance(pixels, UnreadableError):
            sheet.paste(Image.fromarray(pixels), (left, top + _CAPTION))
    return sheet
