"""Whatever a user gives as DATA or IMAGES, as a table."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from dn2a._util.notices import notice, warn
from dn2a.data import manifest
from dn2a.data.folders import SUFFIXES, read_folder, users_images
from dn2a.data.frames import Renamed, is_frame, read_frame
from dn2a.data.sources import ImageSource, identity, is_image, is_path, source_of
from dn2a.data.table import Row, Table, as_label, as_text, is_same_name, merged
from dn2a.errors import DN2AError, some

Data = Any  # a folder, a manifest, a frame, a data set, pairs, a `Table`, or several of these
Images = Any  # the same, or one or many paths, bytes, Pillow images, arrays or tensors
Labels = Any  # manifests, frames, or mappings from an image's path or number to its class


def read_data(
    data: Data, *, labels: Labels = (), layout: str | None = None, columns: Renamed = None
) -> Table:
    """Read images with their domains and labels. Every verb takes the result in place of `data`.

    Args:
        data: a folder `domain/class/image`, a manifest, a data frame or Arrow table with the same
            columns, a Hugging Face data set, (image, label) pairs, or a list of any of these.
        labels: manifests, frames, or mappings from an image's path or number to its class. They
            add to the labels of `data`; the later wins.
        layout: the folders' levels where they are others, such as `split/class`.
        columns: the tables' names for our columns, such as `{"path": "file"}`.
    """
    additions = (
        list(labels) if isinstance(labels, list | tuple) else [labels] * (labels is not None)
    )
    if isinstance(data, Table) and not additions:
        if layout or columns:
            raise DN2AError("give layout and columns to the call that reads the data")
        return data
    if is_image(data):
        raise DN2AError(
            "data must be many images, not one array; give (image, label) pairs, "
            "or fit dn2a.DN2AClassifier on embeddings"
        )
    parts = list(data) if isinstance(data, list | tuple) else [data]
    whole = all(is_path(part) and not _is_image_file(Path(part)) for part in parts)
    reader = _Reader(partial(read_folder, layout=layout), columns)
    if whole:
        rows = _with_domains([(Path(part), reader.add(part)) for part in parts])
    else:
        rows = merged(reader.add(data))
    # Where `columns` describe a manifest among the data, a labels file may have them or ours.
    named = (columns, None) if reader.only_folders else (None, columns)
    for addition in additions:
        rows = _with_labels(rows, addition, *named)
    if not rows:
        raise DN2AError("no images found")
    files, origin = [os.path.realpath(path) for path in additions if is_path(path)], None
    if whole and len(files) == len(additions):
        paths = [os.path.realpath(path) for path in parts]
        origin = {"data": paths, "labels": files, "layout": layout, "columns": dict(columns or {})}
    return replace(Table.from_rows(rows, origin), manifests=(*reader.manifests, *files))


def list_images(images: Images, columns: Renamed = None) -> Table:
    """A row for each image given, repeats too. Folders are searched in depth."""
    reader = _Reader(
        lambda root: [Row(str(root.joinpath(*p))) for p in users_images(root)], columns
    )
    if not (rows := reader.add(images)):
        raise DN2AError("no images found")
    table = Table.from_rows([Row(row.image, number=row.number) for row in rows])
    return replace(table, manifests=tuple(reader.manifests))


def _is_image_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


class _Reader:
    """Turns what is given into rows, and numbers them in that order."""

    def __init__(self, read_folder: Callable[[Path], list[Row]], columns: Renamed) -> None:
        self._read_folder, self._columns = read_folder, columns
        self._count, self.only_folders = 0, True
        self.manifests: list[str] = []

    def add(self, given: Any) -> list[Row]:
        if is_path(given):
            rows = self._of_path(Path(given))
        elif isinstance(given, Table):
            rows = given.rows()
            self.manifests += given.manifests
        elif is_image(given):
            rows = [Row(source_of(given, self._count))]
        elif is_frame(given):
            rows, self.only_folders = read_frame(given, self._columns, self._count), False
        elif hasattr(given, "samples") and hasattr(given, "classes"):  # torchvision's ImageFolder
            rows = [Row(str(path), label=given.classes[label]) for path, label in given.samples]
        else:
            return self._of_sequence(given)
        self._count += len(rows)
        return [row._replace(number=n) for n, row in enumerate(rows, self._count - len(rows))]

    def _of_path(self, path: Path) -> list[Row]:
        if path.is_dir():
            return self._read_folder(path)
        if not path.exists():
            raise DN2AError(f"no such file or folder: {path}")
        self.only_folders = False
        if path.suffix.lower() in manifest.SUFFIXES:
            self.manifests.append(os.path.realpath(path))
            return manifest.read_manifest(path, self._columns)
        return [Row(str(path))]

    def _of_sequence(self, given: Any) -> list[Row]:
        # A data set that loads each image on request is asked again, so that none is held.
        lazy = hasattr(given, "__getitem__") and not isinstance(given, Iterable)
        if not (isinstance(given, Iterable) or (lazy and hasattr(given, "__len__"))):
            source_of(given, self._count)  # names what is wrong with it
        names = dict(enumerate(getattr(getattr(given, "dataset", given), "classes", ())))
        rows = []
        for place, item in enumerate(map(given.__getitem__, range(len(given))) if lazy else given):
            if not _is_pair(item):
                rows += self.add(item)
                continue
            image = source_of(
                item[0], self._count, partial(_image_at, given, place) if lazy else None
            )
            label, domain = as_label(item[1]), as_text(item[2]) if len(item) > 2 else ""
            label = as_text(names.get(int(label), label)) if label.isdecimal() and names else label
            rows.append(Row(image, domain, label, where=str(image), number=self._count))
            self._count += 1
        return rows


def _is_pair(item: Any) -> bool:
    """(image, label), or (image, label, domain)."""
    if not (isinstance(item, tuple | list) and len(item) in (2, 3)):
        return False
    return not (is_image(item[1]) or (is_path(item[1]) and _is_image_file(Path(item[1]))))


def _image_at(pairs: Any, place: int) -> Any:
    return pairs[place][0]


def _with_domains(parts: list[tuple[Path, list[Row]]]) -> list[Row]:
    """Of several folders or manifests, each that names no domains is one."""
    for path, _ in parts:
        if path.is_file() and path.suffix.lower() not in manifest.SUFFIXES:
            raise DN2AError(f"{path} is neither a folder nor a CSV, TSV or Parquet manifest")
    if len(parts) == 1:
        return merged(parts[0][1])
    stems = {path: path.resolve().name if path.is_dir() else path.stem for path, _ in parts}
    shared = Counter(stems.values())
    implied: dict[int, str] = {}
    for path, own in parts:
        if not any(row.domain for row in own):
            name = stems[path] if shared[stems[path]] == 1 else str(path)
            implied |= {row.number: name for row in own}
    rows = merged((row for _, own in parts for row in own), identity)
    if names := {implied[row.number] for row in rows if row.number in implied and not row.domain}:
        notice(f"Reading each of {some(sorted(names))} as one domain.")
    return [row._replace(domain=row.domain or implied.get(row.number, "")) for row in rows]


def place_finder(rows: list[Row]) -> Callable[[ImageSource], int | None]:
    """Finds an image's row. Links are followed last: that is slow, and two may share a file."""
    real_folder = cache(os.path.realpath)

    def in_real_folder(image: ImageSource) -> str:
        folder, name = os.path.split(str(image))
        return os.path.join(real_folder(folder), name)

    @cache
    def places(key: Callable[[ImageSource], str]) -> dict[str, int]:
        return {key(row.image): place for place, row in enumerate(rows)}

    def place_of(image: ImageSource) -> int | None:
        for key in (str, in_real_folder, identity):
            if (place := places(key).get(key(image))) is not None:
                return place
        return None

    return place_of


def _with_labels(rows: list[Row], labels: Any, columns: Renamed, spare: Renamed) -> list[Row]:
    if is_path(labels) and Path(labels).is_file():
        images = (row.image for row in rows if isinstance(row.image, str))
        added = manifest.read_manifest(Path(labels), columns, spare, images)
        if not any(row.label or row.group or row.split for row in added):
            warn(f"{labels} holds no labels; was it saved, and is its column called label?")
    elif hasattr(labels, "items") and not hasattr(labels, "columns"):  # a pandas Series too
        by_number = {row.number: str(row.image) for row in rows}
        added = [
            Row(by_number.get(image, str(image)), label=as_label(label), where=f"labels[{image}]")
            for image, label in labels.items()
        ]
    elif is_frame(labels):
        added = read_frame(labels, columns, spare=spare)
    elif is_path(labels):
        raise DN2AError(f"no such manifest: {labels}")
    else:
        raise DN2AError("labels must be manifests, frames, or a mapping from path or row to class")
    rows, changed, place_of = list(rows), 0, place_finder(rows)
    places = []
    for row in added:
        if (place := place_of(row.image)) is None:
            hint = " (paths are relative to the manifest)" * is_path(labels)
            raise DN2AError(f"{row.where}: {row.image} is not in the data{hint}")
        places.append(place)
    respelled = (
        row._replace(image=rows[n].image, domain="") for n, row in zip(places, added, strict=True)
    )
    for place, row in zip(dict.fromkeys(places), merged(respelled), strict=True):
        old = rows[place]
        changed += bool(row.label and old.label and not is_same_name(row.label, old.label))
        (rows[place],) = merged([old._replace(label="") if row.label else old, row])
    if changed:
        warn(f"{labels if is_path(labels) else 'labels'} changes {changed:,} earlier labels.")
    return rows
