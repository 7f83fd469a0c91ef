"""The labels file on disk, which other programs may change at any time."""

import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from dn2a._util.files import replacing
from dn2a._util.notices import silenced
from dn2a.data.labels_file import Decision, LabelsFile
from dn2a.data.table import Table
from dn2a.errors import DN2AError

_SETTLING_SECONDS = 0.3
_SUFFIXES = (".csv", ".tsv", ".txt")


@contextmanager
def only_writer(path: Path) -> Iterator[None]:
    """Keep a second page from the same file."""
    real = Path(os.path.realpath(path))
    if path.suffix.lower() not in _SUFFIXES or real.is_dir():
        raise DN2AError(f"the labels must go in a .csv or .tsv file, not {path}")
    lock = FileLock(real.with_name(f".{real.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise DN2AError(
            f"another dn2a label is writing {path}; use its page, or stop it"
        ) from error
    except OSError as error:
        raise DN2AError(f"cannot write {path}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()


def _stamp(path: Path) -> tuple[int, ...] | None:
    """What changes when the file does; None if it is missing or empty."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return (status.st_ino, status.st_mtime_ns, status.st_size) if status.st_size else None


class Store:
    """`file` is what was last read or written."""

    def __init__(self, path: Path, table: Table) -> None:
        self.path, self._stamp = path, _stamp(path)
        self.file = LabelsFile.read(path, table)

    def take_up_outside_edit(self) -> bool:
        """Whether there was one. A file that is gone stays in memory, for the next save."""
        if (stamp := _stamp(self.path)) in (self._stamp, None):
            return False
        time.sleep(_SETTLING_SECONDS)  # an editor may be halfway through
        with silenced():
            file = LabelsFile.read(self.path, self.file.table)
        self._refuse_unless(stamp)
        self.file, self._stamp = file, stamp
        return True

    def _refuse_unless(self, *stamps: tuple[int, ...] | None) -> None:
        if _stamp(self.path) not in stamps:
            raise DN2AError(f"another program is writing {self.path}; try again")

    def restore_if_gone(self) -> None:
        if self.file.decisions and _stamp(self.path) is None:
            self.save({})

    def save(self, changes: Mapping[int, Decision]) -> None:
        """All of the changes reach the disk, or none."""
        edited, real = self.file.edited(changes), Path(os.path.realpath(self.path))
        if real.exists() and not os.access(real, os.W_OK):
            raise DN2AError(f"cannot write {self.path}: it is read-only")
        with replacing(real, lambda: self._refuse_unless(self._stamp, None)) as aside:
            aside.write_bytes(edited.content())
            if real.exists():
                shutil.copymode(real, aside)
            stamp = _stamp(aside)
        self.file, self._stamp = edited, stamp
