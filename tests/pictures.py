"""Making image files in memory, and reading them as one data set."""

import io

import numpy as np
import tifffile

from dn2a.data.decoding import decode
from dn2a.data.image_set import ImageSet
from dn2a.data.sources import source_of

COLOUR = np.random.default_rng(0).integers(0, 256, (24, 32, 3), dtype=np.uint8)
COLOUR[0, :2] = [[0], [255]]
GREY = COLOUR[..., 0]


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def distance(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def image_set(*images):
    sources = [source_of(image, number) for number, image in enumerate(images)]
    return ImageSet.examine(np.array(sources, object))


def read(*images, rules=None):
    """Each image's pixels, by the rules that they give together."""
    found = image_set(*images)
    rules = rules or found.pixel_rules
    pixels = [own for _, own in found.each(lambda content: decode(content, None, rules), "")]
    assert not any(found.problems), found.problems
    return pixels


def assert_shows(pixels, expected, within=0):
    expected = np.broadcast_to(np.atleast_3d(expected), (*expected.shape[:2], 3))
    np.testing.assert_allclose(pixels.astype(int), expected, atol=within)
