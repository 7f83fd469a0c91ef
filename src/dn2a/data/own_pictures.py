"""Telling the pictures that dn2a draws from a user's images, so that none is trained on."""

import struct
from collections.abc import Callable

import numpy as np
from PIL import Image

# Sheets are known by this geometry, which all releases share.
TILE, CAPTION, GAP, PAPER = 160, 22, 8, 238
VIEWS = 8
CHART_MARK = ("Software", "dn2a")
_HEAD = 200


def is_own_picture(path: str) -> bool:
    """Reads only the first bytes of any other image."""
    if not path.lower().endswith((".png", ".jpg")):
        return False
    head = _head(path)
    return "\0".join(CHART_MARK).encode() in head or _is_grid(path, head, _sheet_or_preview)


def is_contact_sheet(path: object) -> bool:
    return _is_grid(str(path), _head(str(path)), _sheet)


def is_preview(path: object) -> bool:
    return _is_grid(str(path), _head(str(path)), _preview)


def _head(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(_HEAD)
    except OSError:
        return b""


def _holds_tiles(length: int, tile: int) -> bool:
    return length > GAP and (length - GAP) % (tile + GAP) == 0


def _sheet(width: int, height: int) -> bool:
    return _holds_tiles(width, TILE) and _holds_tiles(height, TILE + CAPTION)


def _preview(width: int, height: int) -> bool:
    return width == (VIEWS + 1) * (TILE + GAP) + GAP and _holds_tiles(height, TILE)


def _sheet_or_preview(width: int, height: int) -> bool:
    return _sheet(width, height) or _preview(width, height)


def _is_grid(path: str, head: bytes, fits: Callable[[int, int], bool]) -> bool:
    if len(head) < _HEAD:
        return False
    if head.startswith(b"\x89PNG"):
        width, height = struct.unpack_from(">II", head, 16)
    elif head[158:160] == b"\xff\xc0":  # where Pillow puts a JPEG's size
        height, width = struct.unpack_from(">HH", head, 163)
    else:
        return False
    if not fits(width, height):
        return False
    try:
        with Image.open(path) as image:
            grey = np.asarray(image.convert("L"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
    margins = np.append(grey[: GAP // 2], grey[:, : GAP // 2]).astype(int)
    return bool(np.abs(margins - PAPER).max() <= 6 and np.median(margins) == PAPER)
