"""Replacing several files of a folder as one, though each is renamed by itself.

While the renames last, a hidden folder holds a copy of the old files, and readers use that.
"""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dn2a._util.files import PREVIOUS, flush, replacing
from dn2a.errors import DN2AError


def whole_set(folder: Path, marker: str) -> Path:
    """The folder whose files belong together, also after a writer has died."""
    return folder / PREVIOUS if (folder / PREVIOUS / marker).is_file() else folder


def replace_set(folder: Path, files: Mapping[str, bytes], last_check: Callable[[], None]) -> None:
    """The last of `files` marks the set. The caller holds the folder's lock."""
    new, old = (folder / f".partial-{os.getpid()}-{age}" for age in ("new", "old"))
    try:
        new.mkdir(parents=True)
        old.mkdir()
        for name, content in files.items():
            (new / name).write_bytes(content)
            flush(new / name)
            if (folder / name).is_file():
                flush(Path(shutil.copyfile(folder / name, old / name)))
        last_check()
        old.replace(folder / PREVIOUS)
        for name in files:
            (new / name).replace(folder / name)
        (folder / PREVIOUS).replace(old)
    except OSError as error:
        with suppress(OSError, DN2AError):
            restore_set(folder, list(files))
        raise DN2AError(f"cannot write {folder}: {error.strerror or error}") from error
    finally:
        for aside in (new, old):
            shutil.rmtree(aside, ignore_errors=True)


def restore_set(folder: Path, names: Sequence[str]) -> None:
    """Undo a `replace_set` that did not finish, if there was one."""
    previous, marker = folder / PREVIOUS, names[-1]
    if not previous.is_dir():
        return
    if (previous / marker).exists():
        for file in previous.iterdir():
            with replacing(folder / file.name) as aside:
                shutil.copyfile(file, aside)
    elif not (folder / marker).exists():
        for name in names:
            (folder / name).unlink(missing_ok=True)
    shutil.rmtree(previous.replace(folder / f".partial-{os.getpid()}-restored"))
