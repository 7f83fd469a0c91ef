"""The two kinds of argument that name images: DATA and IMAGES."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from dn2a.data import manifest
from dn2a.data.dataset import Dataset, Row
from dn2a.data.folders import find_images, read_folder
from dn2a.errors import DN2AError
from dn2a.files import PathLike

Data = PathLike | Dataset
Paths = PathLike | Iterable[PathLike]
Images = Paths | Image.Image | Iterable[Image.Image]


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(p) for p in paths]


def _is_manifest(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in manifest.SUFFIXES


def read_data(
    data: Data,
    *,
    labels: Paths = (),
    layout: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Dataset:
    """Read a folder or a manifest. Every verb takes the result in place of a path.

    Args:
        data: a folder `domain/class/image`, or a manifest.
        labels: manifests whose labels are added to the images of `data`.
        layout: the folder's levels where they are others, such as `split/class`.
        columns: the manifests' names for our columns, such as `{"path": "file"}`.
    """
    label_files = as_paths(labels)
    if isinstance(data, Dataset):
        if label_files or layout or columns:
            raise DN2AError("give labels, layout and columns to the call that reads the path")
        return data
    path = Path(data)
    if path.is_dir():
        rows = read_folder(path, layout)
    elif _is_manifest(path):
        rows = manifest.read_manifest(path, columns)
    elif path.exists():
        raise DN2AError(f"{path} is neither a folder nor a CSV, TSV or Parquet manifest")
    else:
        raise DN2AError(f"no such folder or manifest: {path}")
    for file in label_files:
        rows = _with_labels(rows, file, columns if path.is_dir() else None)
    origin = {
        "data": str(path.resolve()),
        "labels": [str(file.resolve()) for file in label_files],
        "layout": layout,
        "columns": dict(columns or {}),
    }
    return Dataset.from_rows(rows, origin)


def _with_labels(rows: list[Row], file: Path, columns: Mapping[str, str] | None) -> list[Row]:
    if not _is_manifest(file):
        raise DN2AError(f"no such manifest: {file}")
    own_spelling = {os.path.realpath(row.path): row.path for row in rows}
    added = []
    for row in manifest.read_manifest(file, columns):
        if (path := own_spelling.get(os.path.realpath(row.path))) is None:
            raise DN2AError(
                f"{row.where}: {row.path} is not in the data (paths are relative to the manifest)"
            )
        added.append(row._replace(path=path, domain=""))
    return manifest.merged([*rows, *added])


@contextmanager
def as_files(images: Images, columns: Mapping[str, str] | None = None) -> Iterator[list[str]]:
    """`list_images`, except that pictures in memory become temporary files.

    They then take the one way in that all images take, orientation and transparency included.
    """
    one = isinstance(images, str | os.PathLike | Image.Image)
    items: list[Any] = [images] if one else list(images)  # type: ignore[arg-type]
    if all(isinstance(item, str | os.PathLike) for item in items):
        yield list_images(items, columns)
        return
    if not all(isinstance(item, Image.Image) for item in items):
        raise DN2AError("give either paths or Pillow images; Image.fromarray converts an array")
    with tempfile.TemporaryDirectory() as scratch:
        paths = [os.path.join(scratch, str(number)) for number in range(len(items))]
        for image, path in zip(items, paths, strict=True):
            upright = ImageOps.exif_transpose(image)
            upright.save(path, "TIFF" if upright.mode in ("CMYK", "YCbCr", "F", "I") else "PNG")
        yield paths


def list_images(images: Paths, columns: Mapping[str, str] | None = None) -> list[str]:
    """The files named by files, folders (in depth) and manifests, in order, each once."""
    found: list[str] = []
    for path in as_paths(images):
        if path.is_dir():
            found += [str(path.joinpath(*parts)) for parts in find_images(path)]
        elif _is_manifest(path):
            found += [row.path for row in manifest.read_manifest(path, columns)]
        elif path.exists():
            found.append(str(path))
        else:
            raise DN2AError(f"no such file or folder: {path}")
    if not found:
        raise DN2AError("no images found")
    return list(dict.fromkeys(found))
