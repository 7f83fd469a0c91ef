"""What an encoder records of how its images become pixels."""

from typing import Literal, NamedTuple

Range = tuple[float, float]
Intensity = Range | tuple[Range, Range, Range]  # for all channels, or for each
Version = Literal[1, 2]


class PixelRules(NamedTuple):
    """`intensity` is mapped to 0-255, and `white` is the full scale of the type it was found in.

    Version 1 is the reading of format 1.
    """

    intensity: Intensity | None = None
    white: float | None = None
    version: Version = 2


DEFAULT_RULES = PixelRules()
