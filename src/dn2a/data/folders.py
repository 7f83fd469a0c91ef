"""Finding images in a folder tree, and reading domains and classes from the folders' names."""

import os
from collections import deque
from pathlib import Path

from dn2a._util.notices import warn
from dn2a.data.table import SPLITS, Row
from dn2a.errors import DN2AError, some, unknown

_DECODED = "jpg jpeg jpe jfif png apng webp bmp gif tif tiff ppm pgm pbm jp2 avif"
# Listed too, so that they are reported as unreadable instead of passed over in silence.
_NOT_DECODED = "heic heif jxl dcm svs ndpi nii dng cr2 nef psd svg"
SUFFIXES = frozenset(f".{suffix}" for suffix in f"{_DECODED} {_NOT_DECODED}".split())
_LEVELS = ("domain", "class", "group", "split", "_")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def find_images(root: Path) -> list[tuple[str, ...]]:
    """The sorted paths below `root`, as parts. A folder reached by several links counts once."""
    top = root.resolve()
    visited, found = set(top.parents), []
    waiting: deque[tuple[str, ...]] = deque([()])
    while waiting:
        parts = waiting.pop()
        folder = root.joinpath(*parts)
        if (real := folder.resolve()) in visited:
            continue
        visited.add(real)
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                continue
            if entry.is_symlink() and os.path.isdir(entry):
                waiting.appendleft((*parts, entry.name))  # last, so that real names win
            elif entry.is_dir(follow_symlinks=False):
                waiting.append((*parts, entry.name))
            elif os.path.splitext(entry.name)[1].lower() in SUFFIXES:
                found.append((*parts, entry.name))
    return sorted(found)


def read_folder(root: Path, layout: str | None) -> list[Row]:
    """Rows for a tree whose levels `layout` names, such as `split/class`."""
    found = find_images(root)
    if not found:
        raise DN2AError(f"no images in {root}")
    if layout is None:
        _refuse_other_layouts(root, found)
    levels = (layout or "domain/class").strip("/").removesuffix("/image").split("/")
    for level in set(levels) - set(_LEVELS):
        raise unknown("level in --layout:", level, _LEVELS)

    loose = [parts[0] for parts in found if len(parts) == 1]
    if levels[0] == "domain" and 0 < len(loose) < len(found):
        warn(f"Left out, because they are in no domain's folder: {some(loose)}")
        found = [parts for parts in found if len(parts) > 1]
    rows, prefix = [], str(root)
    for parts in found:
        names = dict(zip(levels, parts[:-1], strict=False))
        domain, label, group, split = (names.get(level, "") for level in _LEVELS[:4])
        path = os.sep.join(parts) if prefix == "." else os.path.join(prefix, *parts)
        rows.append(Row(path, domain, label, group, split, path))
    return rows


def _refuse_other_layouts(root: Path, found: list[tuple[str, ...]]) -> None:
    """Stop unless the tree can only be `domain/class/image`."""
    deepest = max(found, key=len)
    depth = len(deepest) - 1
    for level in range(min(depth, 2)):
        names = {parts[level] for parts in found if len(parts) > level + 1}
        splits = {SPLITS[name.lower()] for name in names if name.lower() in SPLITS}
        # A class may be called "train"; a level of nothing else, or two splits, is no accident.
        if len(splits) > 1 or all(name.lower() in SPLITS for name in names):
            guess = ["domain", "class"][-max(depth - 1, 1) :]
            guess.insert(level, "split")
            guess = ["domain", "split"] if (level, depth) == (1, 2) else guess[:depth]
            raise DN2AError(
                f"the folders {some(sorted(names))} in {root} look like splits, not "
                f"{'classes' if level else 'domains'}; name the levels, "
                f"for example --layout {'/'.join(guess)}"
            )
    if depth > 2:
        raise DN2AError(
            f"{root.joinpath(*deepest)} lies deeper than domain/class/image; pass the folder that "
            "holds the domains, or name the levels, for example --layout domain/class/group"
        )
    if depth == 1:
        names = {parts[0] for parts in found if len(parts) > 1}
        warn(
            f"Reading {some(sorted(names))} as domains of unlabelled images. "
            "If they are classes, pass --layout class."
        )
