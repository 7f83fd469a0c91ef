"""From any of Pillow's 8-bit modes and colour profiles to sRGB on white."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from dn2a.data.memory import strips

_MODE_OF_SPACE = {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK"}


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is broken, is for other channels, or is sRGB in effect."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        own = _MODE_OF_SPACE.get(source.profile.xcolor_space)
        if own is None or (own != mode and (mode, own) != ("L", "RGB")):
            return None
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), own, "RGB")
    except (OSError, UnicodeError, ImageCms.PyCMSError):
        return None
    levels = np.arange(0, 256, 17, dtype=np.uint8)
    probe = Image.fromarray(np.stack(np.meshgrid(*[levels] * 3), -1).reshape(64, 64, 3)).convert(
        own
    )
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None


def _converted(image: Image.Image, transform: ImageCms.ImageCmsTransform | None) -> Image.Image:
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if transform:
            alpha, image = (
                image.getchannel("A"),
                transform.apply(image.convert(transform.input_mode)),
            )
            image.putalpha(alpha)
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    elif transform:
        return transform.apply(image.convert(transform.input_mode))
    return image.convert("RGB")


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """A grey, RGB or opaque RGBA image. A large one may be converted in place."""
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    transform = _transform(profile, mode) if isinstance(profile, bytes) else None
    if image.mode in ("RGB", "L") and not transform and not image.has_transparency_data:
        return image
    parts = strips(image.height, image.width)
    if len(parts) == 1:
        return _converted(image, transform)
    in_place = image.mode in ("RGB", "RGBA") and "transparency" not in image.info
    result = image if in_place else Image.new("RGB", image.size)
    for rows in parts:
        # Unlike `crop`, this is not held to the host's limit on pixels.
        box, size = (0, rows.start, image.width, rows.stop), (image.width, rows.stop - rows.start)
        part = image.resize(size, Image.Resampling.NEAREST, box)
        result.paste(_converted(part, transform), (0, rows.start))
    return result
