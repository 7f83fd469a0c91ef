"""The demo's data: digits in four domains, made from what scikit-learn and matplotlib ship."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_digits, load_sample_images

SIDE = 48
DOMAINS = ("handwritten", "neon", "on_photos", "printed")
_FONTS = (
    "DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSans-BoldOblique",
    "DejaVuSansMono", "DejaVuSansMono-Bold", "DejaVuSerif", "DejaVuSerif-Bold",
    "DejaVuSerif-Italic", "STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic",
    "cmr10", "cmb10", "cmss10", "cmtt10",
)  # fmt: skip

Plane = NDArray[np.float64]


def _placed(glyph: Image.Image, random: np.random.Generator) -> Plane:
    """Ink from 0 to 1: the glyph at a random size, slant and place."""
    height = round(SIDE * random.uniform(0.7, 0.85))
    width = round(height * glyph.width / glyph.height)
    canvas = Image.new("L", (SIDE, SIDE))
    left, top = ((SIDE - extent) // 2 + int(random.integers(-2, 3)) for extent in (width, height))
    canvas.paste(glyph.resize((width, height), Image.Resampling.BICUBIC), (left, top))
    return (
        np.asarray(canvas.rotate(random.uniform(-8, 8), Image.Resampling.BILINEAR))[..., None] / 255
    )


def _coloured(ink: Plane, random: np.random.Generator) -> Plane:
    dark, light = random.uniform(0, 100, 3), random.uniform(155, 255, 3)
    pen, paper = (dark, light) if random.random() < 0.5 else (light, dark)
    return paper + ink * (pen - paper)


def _images(random: np.random.Generator) -> Iterator[tuple[str, int, Plane]]:
    digits, photos = load_digits(), load_sample_images().images
    # Each handwritten digit is used once, so that no domain holds a restyled copy of another's.
    for turn, row in enumerate(random.permutation(len(digits.target))):
        ink = _placed(Image.fromarray((digits.images[row] * 255 / 16).astype(np.uint8)), random)
        label = digits.target[row]
        if turn % 3 == 0:
            yield "handwritten", label, np.repeat(255 - 255 * ink, 3, axis=2)
        elif turn % 3 == 1:
            yield "neon", label, ink * random.uniform(120, 255, 3)
        else:
            photo = photos[random.integers(len(photos))]
            top, left = (random.integers(extent - SIDE) for extent in photo.shape[:2])
            yield (
                "on_photos",
                label,
                np.abs(photo[top : top + SIDE, left : left + SIDE] - 255 * ink),
            )

    for name in _FONTS:
        font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf", f"{name}.ttf"), 64)
        for label in range(10):
            glyph = Image.new("L", (96, 96))
            ImageDraw.Draw(glyph).text((16, 8), str(label), 255, font, stroke_width=2)
            for _ in range(4):
                ink = _placed(glyph.crop(glyph.getbbox()), random)
                yield "printed", label, _coloured(ink, random)


def write_digits(folder: Path) -> None:
    """Write `domain/class/image` below `folder`; the images are the same every time."""
    for number, (domain, label, pixels) in enumerate(_images(np.random.default_rng(0))):
        path = folder / domain / str(label) / f"{number:04d}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.round().astype(np.uint8)).save(path, compress_level=1)
