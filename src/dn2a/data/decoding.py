"""Decoding: any image to upright 8-bit sRGB. Training and prediction both enter here."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from dn2a._util.pixel_rules import DEFAULT_RULES, PixelRules
from dn2a.data import format_1
from dn2a.data.colour import to_srgb
from dn2a.data.formats import open_image
from dn2a.data.formats.common import orientation_of, upright
from dn2a.data.formats.jpeg import check_complete
from dn2a.data.intensity import Extent, extent_of, to_8_bit
from dn2a.data.memory import Claim, decoding_one_image
from dn2a.data.samples import Content, Origin, Samples
from dn2a.data.unreadable import UnreadableError

Pixels = NDArray[np.uint8]


def examine(content: Content, rules: PixelRules = DEFAULT_RULES) -> tuple[Extent | None, str]:
    """The extent of an image of more than 8 bits, and anything to tell the user about the file."""
    if rules.version == 1:
        with suppress(UnreadableError), decoding_one_image() as claim:
            samples, _, remark, _ = format_1.open_image(content, claim)
            if not isinstance(samples, Samples) or samples.colour.dtype == np.uint8:
                return None, remark
            low, high = (np.full(3, end) for end in format_1.own_range(samples.colour))
            return Extent(low, high, np.nan, Origin.INSTRUMENT), remark
    with decoding_one_image() as claim:
        samples, _, remark, _ = open_image(content, claim, pixels=False)
        return extent_of(samples) if isinstance(samples, Samples) else None, remark


def decode(content: Content, side: int | None = None, rules: PixelRules = DEFAULT_RULES) -> Pixels:
    """H x W x 3 pixels, or side x side x 3 with the whole image resized to that square."""
    if rules.version == 1:
        with suppress(UnreadableError):  # what format 1 could not read is read as it is now
            return decode_as_format_1(content, side, rules)
    with decoding_one_image() as claim:
        image, orientation, _, profile = open_image(content, claim)
        if isinstance(image, Samples):
            image = to_8_bit(image, rules)
        elif isinstance(image, ImageFile.ImageFile):
            _load(image, side, claim)
            orientation = orientation_of(image)
            if image.format in ("JPEG", "MPO") and isinstance(content, bytes):
                check_complete(image, content)
        return _finished(to_srgb(image, profile), side, orientation)


def decode_as_format_1(content: Content, side: int | None, rules: PixelRules) -> Pixels:
    with decoding_one_image() as claim:
        image, orientation, _, _ = format_1.open_image(content, claim)
        if isinstance(image, Samples):
            image = format_1.to_8_bit(image, rules.intensity)
        else:
            _load(image, side, claim)
            orientation = image.getexif().get(ExifTags.Base.Orientation)
        return _finished(to_srgb(image, None), side, orientation)


def _load(image: Image.Image, side: int | None, claim: Claim) -> None:
    # A progressive JPEG's coefficients are all held, whatever the scale.
    coefficients = 6 * image.width * image.height if "progressive" in image.info else 0
    if side:  # a JPEG decodes several times faster at 1/2, 1/4 or 1/8 scale
        image.draft(None, (side * 5 // 4, side * 5 // 4))
    per_pixel = 24 if image.format in ("JPEG2000", "AVIF") else 8
    claim(coefficients + per_pixel * image.width * image.height)
    image.load()


def _resized(image: Image.Image, side: int) -> Image.Image:
    if image.mode == "RGBA":  # it is opaque, yet Pillow would copy all of it to premultiply
        return Image.merge("RGB", [_resized(image.getchannel(band), side) for band in "RGB"])
    return image.resize((side, side), Image.Resampling.BICUBIC, reducing_gap=3)


def _finished(image: Image.Image, side: int | None, orientation: object) -> Pixels:
    if side:
        image = _resized(image, side)
    image = upright(image, orientation)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
