"""Pictures for people: contact sheets and grids of views."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from dn2a.data.images import Range, UnreadableError
from dn2a.data.survey import decode_files

_SIDE, _CAPTION, _GAP = 160, 22, 8


def decode_stack(paths: NDArray[np.object_], side: int, intensity: Range | None) -> Tensor:
    """A few files as uint8 N x 3 x side x side; one that does not decode is grey."""
    decoded = decode_files(paths, side, intensity, "Decoding")
    grey = np.full((side, side, 3), 128, np.uint8)
    images = [grey if isinstance(pixels, UnreadableError) else pixels for pixels in decoded]
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).contiguous()


def as_image(pixels: Tensor, side: int) -> Image.Image:
    image = Image.fromarray(pixels.permute(1, 2, 0).numpy())
    return image.resize((side, side), Image.Resampling.BICUBIC)


def grid(rows: Sequence[Sequence[Tensor]], numbered: bool = False) -> Image.Image:
    """Rows of 3 x H x W images, on request each under its number."""
    caption = _CAPTION * numbered
    width, height, columns = _SIDE + _GAP, _SIDE + caption + _GAP, len(rows[0])
    sheet = Image.new("RGB", (columns * width + _GAP, len(rows) * height + _GAP), "#eeeeee")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for y, row in enumerate(rows):
        for x, pixels in enumerate(row):
            left, top = _GAP + x * width, _GAP + y * height
            sheet.paste(as_image(pixels, _SIDE), (left, top + caption))
            if numbered:
                draw.text((left, top), str(y * columns + x + 1), "black", font)
    return sheet


def contact_sheet(paths: NDArray[np.object_], intensity: Range | None) -> Image.Image:
    rows = decode_stack(paths, _SIDE, intensity).split(max(7, math.isqrt(len(paths))))
    return grid([row.unbind() for row in rows], numbered=True)
