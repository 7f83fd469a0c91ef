"""Pictures for people: contact sheets and grids of views."""

import math
from collections.abc import Sequence

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from dn2a._util.pixel_rules import PixelRules
from dn2a.augment import Views
from dn2a.data.image_set import ImageSet
from dn2a.networks.outlines import as_drawing

_SIDE, _CAPTION, _GAP = 160, 22, 8


def views_as_seen(augment: Views, images: Tensor, count: int, outlines: bool) -> Tensor:
    """N x count x 3 x H x W views; as drawings, if the encoder sees only outlines."""
    views = (augment(images) for _ in range(count))
    return torch.stack([as_drawing(view) if outlines else view for view in views], dim=1)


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


def contact_sheet(images: ImageSet, rules: PixelRules) -> Image.Image:
    rows = torch.from_numpy(images.pixels(_SIDE, rules)).split(max(7, math.isqrt(len(images))))
    return grid([row.unbind() for row in rows], numbered=True)
