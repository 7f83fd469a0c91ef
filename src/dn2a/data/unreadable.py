"""Why a file gives no picture, told apart from the machine's running out of memory."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, UnidentifiedImageError

MAX_PIXELS = 256_000_000
MAX_FILE_BYTES = 2**31
INSTALL = " needs: pip install "
# Codecs written in C report a failed allocation as they report damage, in these words.
_NO_MEMORY = re.compile(r"(out.of|insufficient|not enough|allocate).memory|bad_alloc", re.I)


class UnreadableError(Exception):
    """Why one file gives no picture."""


@contextmanager
def explained() -> Iterator[None]:
    """Let only `UnreadableError` and `MemoryError` out."""
    try:
        yield
    except (UnreadableError, MemoryError):
        raise
    except UnidentifiedImageError as error:
        raise UnreadableError("not an image in a supported format") from error
    except Image.DecompressionBombError as error:
        raise UnreadableError(f"more than {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # decoders raise all sorts on damaged files
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        kind = MemoryError if _NO_MEMORY.search(reason) else UnreadableError
        raise kind(" ".join(reason.split())) from error


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(f"{width} x {height} is more than {MAX_PIXELS:,} pixels")


def check_bands(count: int) -> None:
    if count > 4:
        raise UnreadableError(f"{count} bands; save the three that matter as an RGB image")
