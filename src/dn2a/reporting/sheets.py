"""Pictures for people: contact sheets and grids of views."""

import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from dn2a._util.arrays import Array
from dn2a._util.pixel_rules import PixelRules
from dn2a.data.image_set import ImageSet
from dn2a.data.own_pictures import CAPTION, CHART_MARK, GAP, PAPER, TILE


def as_image(pixels: Array, side: int) -> Image.Image:
    image = Image.fromarray(np.asarray(pixels).transpose(1, 2, 0))
    return image.resize((side, side), Image.Resampling.BICUBIC)


def grid(rows: Sequence[Sequence[Array]], numbered: bool = False) -> Image.Image:
    """Rows of 3 x H x W images, on request each under its number."""
    caption = CAPTION * numbered
    width, height, columns = TILE + GAP, TILE + caption + GAP, len(rows[0])
    sheet = Image.new("RGB", (columns * width + GAP, len(rows) * height + GAP), (PAPER,) * 3)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for y, row in enumerate(rows):
        for x, pixels in enumerate(row):
            left, top = GAP + x * width, GAP + y * height
            sheet.paste(as_image(pixels, TILE), (left, top + caption))
            if numbered:
                draw.text((left, top), str(y * columns + x + 1), "black", font)
    return sheet


def contact_sheet(images: ImageSet, rules: PixelRules) -> Image.Image:
    pixels, columns = list(images.pixels(TILE, rules)), max(7, math.isqrt(len(images)))
    return grid([pixels[at : at + columns] for at in range(0, len(pixels), columns)], numbered=True)


def marked_chart(png: bytes) -> bytes:
    """The picture, marked so that it is never taken for one of the user's images."""
    image, notes, marked = Image.open(io.BytesIO(png)), PngImagePlugin.PngInfo(), io.BytesIO()
    notes.add_text(*CHART_MARK)
    image.save(marked, "png", pnginfo=notes, dpi=image.info["dpi"])
    return marked.getvalue()
