"""Downloading a file so that a broken transfer can go on, and unpacking it within its folder."""

import hashlib
import shutil
import zipfile
from http import HTTPStatus
from pathlib import Path

import requests

from dn2a.console import progress
from dn2a.data.catalogue import PACS_CLASSES, Remote
from dn2a.errors import DN2AError
from dn2a.files import reading


def fetch(remote: Remote, folder: Path) -> Path:
    file, part = folder / remote.name, folder / f"{remote.name}.part"
    if not file.exists():
        try:
            _transfer(remote.url, part)
        except requests.RequestException as error:
            reason = getattr(error.response, "status_code", type(error).__name__)
            raise DN2AError(
                f"cannot download {remote.url} ({reason}); the same command resumes"
            ) from error
        part.replace(file)
    if remote.checksum:
        algorithm, _, expected = remote.checksum.partition(":")
        with file.open("rb") as content:
            found = hashlib.file_digest(content, algorithm).hexdigest()
        if found != expected:
            file.unlink()
            raise DN2AError(f"{remote.url} has the wrong checksum ({found}) and was discarded")
    return file


def _transfer(url: str, part: Path) -> None:
    have = part.stat().st_size if part.exists() else 0
    headers = {"Range": f"bytes={have}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=60) as response:
        if have and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return
        response.raise_for_status()
        have *= response.status_code == HTTPStatus.PARTIAL_CONTENT  # else the server starts over
        total = have + int(response.headers.get("Content-Length", 0))
        with part.open("ab" if have else "wb") as file, progress(part.stem, total, have) as advance:
            for chunk in response.iter_content(2**16):
                advance(file.write(chunk))


def _inside(folder: Path, name: str, archive: Path) -> Path:
    if not (path := (folder / name).resolve()).is_relative_to(folder.resolve()):
        raise DN2AError(f"{archive} is refused: its entry {name!r} leads out of {folder}")
    return path


def unpack(file: Path, folder: Path) -> bool:
    """Unpack a zip file or PACS's Parquet file. Returns whether it was one."""
    if file.suffix == ".zip":
        with reading(file):
            archive = zipfile.ZipFile(file)
        with archive:
            for name in archive.namelist():
                _inside(folder, name, file)
            needed = sum(entry.file_size for entry in archive.infolist())
            if needed > shutil.disk_usage(folder).free:
                raise DN2AError(f"unpacking {file} needs {needed / 1e9:.1f} GB of free space")
            archive.extractall(folder)
    elif file.suffix == ".parquet":
        import pyarrow.parquet

        with reading(file):
            rows = pyarrow.parquet.read_table(file).to_pylist()
            names = [
                f"{r['domain']}/{PACS_CLASSES[r['label']]}/{r['image']['path'] or f'{n}.jpg'}"
                for n, r in enumerate(rows)
            ]
        if len(set(names)) < len(names):
            raise DN2AError(f"{file} gives two images the same name")
        for name, row in zip(names, rows, strict=True):
            path = _inside(folder, name, file)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(row["image"]["bytes"])
    return file.suffix in (".zip", ".parquet")
