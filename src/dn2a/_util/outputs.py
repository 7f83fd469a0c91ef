"""The one way by which a result reaches the file that a user names."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dn2a._util.files import PathLike, replacing
from dn2a.errors import DN2AError


def refuse_inputs(outputs: Iterable[Path], inputs: Iterable[object]) -> None:
    """Stop if an output is one of the inputs, under any name. What is no path is passed over."""
    existing = [(path, path.stat()) for path in outputs if path.exists()]
    for given in inputs if existing else ():
        if isinstance(given, str | os.PathLike):
            with suppress(OSError, ValueError):
                read = os.stat(given)
                for path in (path for path, own in existing if os.path.samestat(own, read)):
                    raise DN2AError(f"{path} is an input of this command; choose another --out")


def output_path(out: PathLike, *suffixes: str) -> Path:
    path = Path(out)
    if path.suffix.lower() not in suffixes:
        raise DN2AError(f"the output {path} must end in {' or '.join(suffixes)}")
    if path.is_dir():
        raise DN2AError(f"the output {path} is a folder")
    return path


class Output:
    """A file that may be written: new, or with `overwrite` an unedited output that is no input.

    That is checked before the work, and again just before the file takes its name.
    """

    def __init__(
        self,
        path: Path,
        is_ours: Callable[[Path], bool],
        overwrite: bool,
        inputs: Iterable[object] = (),
    ) -> None:
        self.path, self._is_ours, self._overwrite = path, is_ours, overwrite
        refuse_inputs([path], inputs)
        self.check()

    def check(self) -> None:
        if not os.path.lexists(self.path):
            return
        if not (self.path.is_file() and self._is_replaceable()):
            raise DN2AError(
                f"{self.path} exists, and was edited or not written by this command, so it is "
                "never replaced; choose another --out"
            )
        if not self._overwrite:
            raise DN2AError(f"{self.path} exists; choose another name or pass --overwrite")

    def _is_replaceable(self) -> bool:
        try:
            # Scripts make an empty file to reserve a name, and it holds nothing to lose.
            return self.path.stat().st_size == 0 or self._is_ours(self.path)
        except Exception:  # each format's parser has its own errors for a stranger's file
            return False

    @contextmanager
    def writing(self) -> Iterator[Path]:
        with replacing(self.path, last_check=self.check) as aside:
            yield aside

    def write(self, content: bytes) -> None:
        with self.writing() as aside:
            aside.write_bytes(content)
