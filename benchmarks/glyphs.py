"""Draw a data set of 200 classes: letters, digits and arrows, with a font for each domain.

    python benchmarks/glyphs.py SETS/glyphs

Many of its classes are one another's flips or turns.
"""

import sys
import unicodedata
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageFont

FOLDER = Path(matplotlib.get_data_path(), "fonts/ttf")
# A domain's font, images a class, noise, and whether it is light on dark.
DOMAINS = {
    "sans": (FOLDER / "DejaVuSans.ttf", 4, 4, False),
    "mono": (FOLDER / "DejaVuSansMono-Bold.ttf", 4, 8, True),
    "serif": (FOLDER / "STIXGeneral.ttf", 2, 12, False),
}
CLASSES, SIDE = 200, 128
LATIN_VARIANTS = range(0x100, 0x370)


def ink(character: str, font: Path) -> Image.Image:
    mask = ImageFont.truetype(font, 120).getmask(character)
    return Image.frombytes("L", mask.size, bytes(mask))


def distinct_characters() -> list[str]:
    """The first that all fonts have, apart from tiny ones and those that look like an earlier."""
    charmaps = (set(FT2Font(str(font)).get_charmap()) for font, *_ in DOMAINS.values())
    shapes: dict[str, np.ndarray] = {}
    for character in map(chr, sorted(set.intersection(*charmaps).difference(LATIN_VARIANTS))):
        if unicodedata.category(character)[0] not in "LNS" or unicodedata.decomposition(character):
            continue
        mask = ink(character, DOMAINS["sans"][0])
        shape = np.asarray(mask.resize((16, 16)), float).ravel()
        shape -= shape.mean()
        shape /= np.linalg.norm(shape) + 1e-9
        if min(mask.size) > 25 and all(shape @ other < 0.8 for other in shapes.values()):
            shapes[character] = shape
    return list(shapes)[:CLASSES]


def picture(mask: Image.Image, noise: int, inverted: bool, random) -> Image.Image:
    scale = random.uniform(60, 95) / max(mask.size)
    mask = mask.resize([int(side * scale) for side in mask.size])
    mask = mask.rotate(random.uniform(-12, 12), Image.Resampling.BILINEAR, expand=True)
    light, dark = tuple(random.integers(150, 256, 3)), tuple(random.integers(0, 100, 3))
    paper, pen = (dark, light) if inverted else (light, dark)
    image = Image.new("RGB", (SIDE, SIDE), paper)
    corner = [int((SIDE - side) / 2 + random.uniform(-8, 8)) for side in mask.size]
    image.paste(pen, tuple(corner), mask)
    noisy = np.asarray(image) + random.normal(0, noise, (SIDE, SIDE, 1))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def main() -> None:
    characters, random = distinct_characters(), np.random.default_rng(0)
    for domain, (font, count, noise, inverted) in DOMAINS.items():
        for character in characters:
            folder, mask = Path(sys.argv[1], domain, f"u{ord(character):04x}"), ink(character, font)
            folder.mkdir(parents=True)
            for number in range(count):
                picture(mask, noise, inverted, random).save(folder / f"{number}.png")


if __name__ == "__main__":
    main()
