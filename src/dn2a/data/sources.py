"""Where one image comes from: a path, or something in memory. Only this file tells them apart."""

import hashlib
import io
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from io import IOBase
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dn2a.data.formats.common import orientation_of, upright
from dn2a.data.samples import Content
from dn2a.data.unreadable import MAX_FILE_BYTES, UnreadableError, explained
from dn2a.errors import DN2AError

_loading = threading.Lock()  # Pillow reads a file on first use, and an image may be given twice


@dataclass(frozen=True, eq=False)
class InMemory:
    """Bytes, a Pillow image, an array or a tensor. It is named after its place among the given."""

    number: int
    get: Callable[[], Any]

    def __str__(self) -> str:
        return f"<image {self.number}>"


ImageSource = str | InMemory


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_image(value: Any) -> bool:
    """Whether this is one image in memory. An array of four dimensions is several."""
    dimensions = getattr(value, "ndim", 0) if hasattr(value, "dtype") else 0
    return isinstance(
        value, bytes | bytearray | memoryview | Image.Image | IOBase
    ) or dimensions in (2, 3)


def source_of(value: Any, number: int, again: Callable[[], Any] | None = None) -> ImageSource:
    """`again` fetches the image when it is needed, so that it is not held meanwhile."""
    if is_path(value):
        return os.fspath(value)
    if not is_image(value):
        raise DN2AError(
            f"image {number} is of type {type(value).__name__}; give a path, bytes, a Pillow "
            "image, or an H x W x C array or tensor"
        )
    if isinstance(value, IOBase):
        value, again = value.read(), None
    shape = tuple(getattr(value, "shape", ()))
    if len(shape) == 3 and shape[2] > 4 and shape[0] not in (1, 3):
        raise DN2AError(
            f"image {number} has the shape {shape}, which is not H x W x C with up to four "
            "channels; give several grey images as N x H x W x 1"
        )
    return InMemory(number, again or (lambda: value))


def file_size(source: ImageSource) -> int:
    with explained():
        return Path(source).stat().st_size if isinstance(source, str) else 0


def _content_of_pillow(given: Image.Image) -> Content:
    with _loading:
        given.load()
        image = upright(given, orientation_of(given))
    if image.mode[0] in "IF":
        return np.atleast_3d(np.asarray(image))
    profile, has_alpha = image.info.get("icc_profile"), image.has_transparency_data
    if not (profile or has_alpha):
        return np.asarray(image.convert("RGB"))
    # An array cannot carry a profile, nor say whether its fourth band is surely alpha.
    kept = image.mode in ("L", "LA", "CMYK") and "transparency" not in image.info
    image = image.convert(image.mode if kept else "RGBA" if has_alpha else "RGB")
    image.info, file = {}, io.BytesIO()
    kind = "PNG" if has_alpha and given.format != "TIFF" else "TIFF"
    image.save(file, kind, icc_profile=profile, compress_level=0)
    return file.getvalue()


def content_of(source: ImageSource) -> Content:
    """A file's bytes, or H x W x C samples."""
    with explained():
        if isinstance(source, str):
            size = file_size(source)
            if size == 0 or size > MAX_FILE_BYTES:
                raise UnreadableError("larger than 2 GiB" if size else "empty file")
            return Path(source).read_bytes()
        value = source.get()
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        if isinstance(value, Image.Image):
            return _content_of_pillow(value)
        if hasattr(value, "detach"):  # NumPy has no bfloat16
            value = (value.float() if value.is_floating_point() else value).numpy(force=True)
        samples = np.atleast_3d(value)
        return np.ascontiguousarray(samples.transpose(1, 2, 0) if samples.shape[2] > 4 else samples)


def digest(content: Content) -> int:
    """An image's identity: the first 64 bits of its content's SHA-256."""
    hashed = hashlib.sha256(content if isinstance(content, bytes) else content.data)
    if not isinstance(content, bytes):
        hashed.update(f"{content.shape} {content.dtype}".encode())
    return int.from_bytes(hashed.digest()[:8], "big", signed=True)


def absolute(source: ImageSource) -> ImageSource:
    return os.path.abspath(source) if isinstance(source, str) else source


def identity(source: ImageSource) -> str:
    """The same for all ways to spell one path."""
    return os.path.realpath(source) if isinstance(source, str) else str(source)
