"""`download`: a data set fetched so that a broken transfer can go on, checked and unpacked."""

import hashlib
import shutil
import zipfile
from http import HTTPStatus
from pathlib import Path

import requests

from dn2a._util.files import PathLike, claiming, json_bytes, read_json, reading, write_bytes
from dn2a._util.notices import notice, progress
from dn2a.benchmark.datasets.catalogue import CATALOGUE, PACS_CLASSES, Remote
from dn2a.errors import DN2AError, unknown

_MARKER = "download.json"


def download(name: str, out: PathLike) -> Path:
    """Fetch `pacs` or `domainnet` into `out`. The same call again picks up where one broke off."""
    if name not in CATALOGUE:
        raise unknown("data set", name, CATALOGUE)
    folder, entry = Path(out), CATALOGUE[name]
    notice(entry.terms)
    with claiming(folder, _MARKER, "download's folder"):
        done = read_json(folder / _MARKER)["done"] if (folder / _MARKER).exists() else []
        write_bytes(folder / _MARKER, json_bytes({"done": done}))
        for remote in entry.files:
            if remote.name not in done:
                file = fetch(remote, folder)
                is_archive = unpack(file, folder)
                done.append(remote.name)
                write_bytes(folder / _MARKER, json_bytes({"done": done}))
                if is_archive:
                    file.unlink()
    return folder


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
