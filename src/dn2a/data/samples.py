"""An opened image, before its values become 8-bit RGB."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Content = bytes | NDArray[Any]  # a file's, or H x W x C samples


class Origin(IntEnum):
    """How likely it is that values run from black to their type's white."""

    INSTRUMENT = 0
    FILE = 1
    PROGRAM = 2


class Samples(NamedTuple):
    """H x W x bands values that Pillow would cut to 8 bits, misread or refuse."""

    colour: NDArray[Any]
    alpha: NDArray[Any] | None = None
    white: float | None = None  # where the file declares it, as 4095 for 12 bits
    origin: Origin = Origin.FILE
    nodata: float | None = None
    inverted: bool = False
    premultiplied: bool = False


class Opened(NamedTuple):
    """A Pillow image may still be unloaded, and then tells its own orientation."""

    content: Image.Image | Samples
    orientation: Any = None
    remark: str = ""
    profile: bytes | None = None


def split_alpha(values: NDArray[Any], has_alpha: bool) -> Samples:
    values = np.atleast_3d(values)
    return Samples(values[..., :-1], values[..., -1:]) if has_alpha else Samples(values)


def opaque_level(alpha: NDArray[Any]) -> float | None:
    """The value that means opaque, if this band reaches it and goes no higher."""
    peak = float(np.fmax.reduce(alpha, axis=None))
    if alpha.dtype.kind == "f":
        return peak if peak in (1, 255) else None
    wide = (255, 65535) if alpha.dtype.itemsize > 2 else ()
    return peak if peak in (np.iinfo(alpha.dtype).max, *wide) else None


def without_false_alpha(samples: Samples) -> tuple[Samples, str]:
    """Writers tag even an infrared band as alpha. True alpha is opaque somewhere."""
    if samples.alpha is None or opaque_level(samples.alpha):
        return samples, ""
    used = "three bands are" if samples.colour.shape[2] == 3 else "band is"
    return samples._replace(
        alpha=None
    ), f"the alpha is nowhere opaque, so only the first {used} used"
