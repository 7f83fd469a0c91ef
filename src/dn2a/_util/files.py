"""Writing and reading the project's own files, so that a crash never leaves half of one."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dn2a.errors import DN2AError

FORMAT = 2
LOCK = ".lock"
PREVIOUS = ".dn2a-previous"
# Other tools write files of these names too, and some give them a "format".
_OWN_KEYS = {"model.json": {"classes", "sha256"}, "settings.json": {"method", "backbone"}}

PathLike = str | os.PathLike[str]


def flush(path: Path) -> None:
    with path.open("r+b") as written:
        os.fsync(written.fileno())


@contextmanager
def replacing(path: Path, last_check: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """Yield a path beside `path`; once it is written and on the disk, it takes that name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield aside
        flush(aside)
        last_check()
        aside.replace(path)
    except OSError as error:
        raise DN2AError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        aside.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as aside:
        aside.write_bytes(content)


def json_bytes(content: dict[str, Any], indent: int | None = 2) -> bytes:
    """A JSON document that carries the format version."""
    return (json.dumps({"format": FORMAT, **content}, indent=indent) + "\n").encode()


def read_json(path: Path) -> dict[str, Any]:
    """Read what `json_bytes` wrote, refusing a damaged file or a newer format."""
    with reading(path):
        content: dict[str, Any] = json.loads(path.read_bytes())
        version = content.pop("format")
        if version > FORMAT:
            raise DN2AError(
                f"{path} has format {version} and this dn2a reads up to {FORMAT}; upgrade dn2a"
            )
    return content


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any failure to make sense of a saved file as damage to that file."""
    try:
        yield
    except DN2AError:
        raise
    except FileNotFoundError as error:
        raise DN2AError(f"{path} is missing") from error
    except Exception as error:
        reason = " ".join(str(error).split())[:160]
        raise DN2AError(f"{path} is damaged ({type(error).__name__}: {reason})") from error


def _is_our_marker(path: Path) -> bool:
    content = path.read_bytes()
    try:
        values = json.loads(content)
    except (ValueError, RecursionError):  # one of ours that is damaged may be replaced
        return bool(re.match(rb'\{\n  "format": \d+,\n', content))
    is_versioned = isinstance(values, dict) and type(values.get("format")) is int
    return is_versioned and _OWN_KEYS.get(path.name, set()) <= values.keys()


def check_ours(folder: Path, marker: str, kind: str) -> None:
    """Refuse a folder unless it is new, empty, or has a `marker` file that we wrote."""
    if (folder / marker).is_file():
        ours = _is_our_marker(folder / marker)
    elif folder.is_dir():
        ours = not any(folder.glob("[!.]*")) or (kind == "model" and (folder / PREVIOUS).is_dir())
    else:
        ours = not folder.exists()
    if not ours:
        raise DN2AError(f"{folder} exists and is not a {kind}; choose another --out")


@contextmanager
def claiming(folder: Path, marker: str, kind: str) -> Iterator[None]:
    """Be the only writer of a folder that passes `check_ours`."""
    check_ours(folder, marker, kind)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise DN2AError(f"another command is writing {folder}") from error
    try:
        for abandoned in folder.glob(".partial-*"):
            if abandoned.is_dir():
                shutil.rmtree(abandoned)
            else:
                abandoned.unlink()
        yield
    finally:
        lock.release()
        if is_new and {file.name for file in folder.iterdir()} <= {LOCK}:  # failed before any work
            shutil.rmtree(folder, ignore_errors=True)
