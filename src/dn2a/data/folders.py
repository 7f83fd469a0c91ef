"""Finding images in a folder tree, and reading domains and classes from the folders' names."""

import os
from collections import defaultdict, deque
from pathlib import Path

from dn2a._util.notices import notice, warn
from dn2a.data.own_pictures import is_own_picture
from dn2a.data.table import SPLITS, Row
from dn2a.errors import DN2AError, some, unknown

_DECODED = "jpg jpeg jpe jfif png apng webp bmp gif tif tiff ppm pgm pbm jp2 avif"
_THROUGH_EXTRAS = "heic heif hif dcm dicom"
# Listed too, so that they are reported as unreadable instead of passed over in silence.
_NOT_DECODED = "jxl svs ndpi nii dng cr2 nef psd svg"
SUFFIXES = frozenset(
    f".{suffix}" for suffix in f"{_DECODED} {_THROUGH_EXTRAS} {_NOT_DECODED}".split()
)
_LEVELS = ("domain", "class", "group", "split", "_")
_MASK_FOLDERS = ("ground_truth", "groundtruth", "gt", "mask", "masks")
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


def users_images(root: Path) -> list[tuple[str, ...]]:
    """`find_images`, less the sheets and charts that dn2a drew."""
    found, prefix = find_images(root), os.path.join(root, "")
    if drawn := {parts for parts in found if is_own_picture(prefix + os.sep.join(parts))}:
        notice(f"Passing over what dn2a drew: {some(root.joinpath(*p) for p in sorted(drawn))}")
    return [parts for parts in found if parts not in drawn]


def _mask_folders(found: list[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """Folders of masks that lie beside nothing but splits, as in MVTec AD."""
    children = defaultdict(set)
    for folder in {parts[:-1] for parts in found}:
        for depth, name in enumerate(folder):
            children[folder[:depth]].add(name)
    masks = set()
    for parent, names in children.items():
        own = {name for name in names if name.lower() in _MASK_FOLDERS}
        splits = {SPLITS.get(name.lower()) for name in names - own}
        if None not in splits and splits - {"train"}:
            masks |= {(*parent, name) for name in own}
    return masks


def read_folder(root: Path, layout: str | None) -> list[Row]:
    """Rows for a tree whose levels `layout` names, such as `split/class`."""
    found = users_images(root)
    if not found:
        raise DN2AError(f"no images in {root}")
    masks = _mask_folders(found)
    split_levels = {len(folder) - 1 for folder in masks}
    if masks:
        warn(f"Passing over the masks in {some(root.joinpath(*m) for m in sorted(masks))}")
        found = [p for p in found if not any(p[: level + 1] in masks for level in split_levels)]
    if layout is None and split_levels in ({0}, {1}):
        layout = "domain/" * max(split_levels) + "split/class"
        notice(f"Reading {root} as {layout}.")
    if layout is None:
        _refuse_other_layouts(root, found)
    levels = (layout or "domain/class").strip("/").removesuffix("/image").split("/")
    for level in set(levels) - set(_LEVELS):
        raise unknown("level in --layout:", level, _LEVELS)
    if "split" not in levels:  # such a data set's test images are never for training
        levels = [
            "split" if own == "_" and n in split_levels else own for n, own in enumerate(levels)
        ]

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
