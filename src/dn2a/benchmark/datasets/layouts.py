"""The benchmarks' data sets, in the layouts in which people have them."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from dn2a.data.folders import find_images
from dn2a.data.sampling import draw_share
from dn2a.data.table import Row, Table
from dn2a.errors import DN2AError, some

PACS_SIZES = {"photo": 1670, "art_painting": 2048, "cartoon": 2344, "sketch": 3929}

Key = tuple[str, str, str]


class Copy(NamedTuple):
    """A user's copy of a data set; official if whole and split by the published lists."""

    data: Table
    notes: list[str]
    is_official: bool


def key_of(parts: Sequence[str]) -> Key:
    """Domain, class and stem, so that a re-encoded copy matches the lists too."""
    *_, domain, label, name = (part for part in parts if part != "images")
    return domain, label, os.path.splitext(name)[0]


def index_images(root: Path, domains: Sequence[str] = ()) -> dict[Key, str]:
    """The paths of `domain/class/image` at any depth below `root`, for the given domains or all."""
    if not root.is_dir():
        raise DN2AError(f"no such folder: {root}")
    found: dict[Key, str] = {}
    for parts in find_images(root):
        if sum(part != "images" for part in parts) >= 3 and (
            (key := key_of(parts))[0] in domains or not domains
        ):
            path = str(root.joinpath(*parts))
            if os.path.dirname(found.setdefault(key, path)) != os.path.dirname(path):
                raise DN2AError(f"{root} holds two copies ({found[key]} and {path}); pass one")
    if missing := sorted(set(domains) - {domain for domain, _, _ in found}):
        raise DN2AError(f"{root} lacks the folders domain/class/image of {some(missing)}")
    return dict(sorted(found.items()))


def read_lists(root: Path, names: Sequence[str]) -> dict[str, list[Key]] | None:
    """The named `path label` lists, from near `root`. None if there are none; all, if any."""
    files = {f.name: f for depth in ("*/*/", "*/", "") for f in root.glob(f"{depth}*.txt")}
    missing = [name for name in names if name not in files]
    if len(missing) == len(names):
        return None
    if missing:
        raise DN2AError(f"{root} has some of the split lists, but not {some(missing)}")
    lists = {}
    for name in names:
        try:
            lines = filter(str.strip, files[name].read_text(encoding="utf-8-sig").splitlines())
            lists[name] = [
                key_of(PurePosixPath(line.rsplit(maxsplit=1)[0]).parts) for line in lines
            ]
        except ValueError as error:
            raise DN2AError(f"{files[name]} must have lines 'domain/class/image label'") from error
    return lists


def as_dataset(root: Path, images: dict[Key, str], splits: dict[Key, str]) -> Table:
    if missing := ["/".join(key) for key in splits if key not in images]:
        raise DN2AError(f"{root} lacks {len(missing):,} listed images: {some(missing, 3)}")
    rows = [Row(images[key], key[0], key[1], split=splits[key]) for key in images if key in splits]
    return Table.from_rows(rows)


def with_validation(data: Table) -> Table:
    """Move a seeded tenth of each domain's and class's training images to validation."""
    kept = draw_share(data, 0.9, seed=0) | (data.splits != "train")
    return replace(data, splits=np.where(kept, data.splits, "val"))


def read_pacs(root: Path) -> Copy:
    images = index_images(root, list(PACS_SIZES))
    parts = {"train": "train", "crossval": "val"}
    names = {f"{d}_{part}_kfold.txt": split for d in PACS_SIZES for part, split in parts.items()}
    if lists := read_lists(root, list(names)):
        splits = {key: names[name] for name, keys in lists.items() for key in keys}
        data, notes = as_dataset(root, images, splits), ["Split: the copy's own lists."]
    else:
        data = with_validation(as_dataset(root, images, dict.fromkeys(images, "train")))
        notes = ["Split: no lists were found, so a seeded 9:1 split per domain and class."]
    sizes = Counter(data.domains)
    if odd := [f"{d} has {sizes[d]:,} of {n:,}" for d, n in PACS_SIZES.items() if sizes[d] != n]:
        notes.append(f"Not all of PACS: {some(odd)} images.")
    if webp := any(path.lower().endswith(".webp") for path in data.paths):
        notes.append("Images: a WebP copy, not the original files.")
    return Copy(data, notes, bool(lists) and not odd and not webp)
