"""How a table names an image: written so that a CSV file carries it, and found again."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import quote, unquote

from dn2a._util.notices import notice
from dn2a.data.folders import SUFFIXES, find_images
from dn2a.data.sources import ImageSource
from dn2a.data.table import Row
from dn2a.errors import DN2AError, some

_IN_MEMORY = re.compile(r"<image \d+>")
_NOT_CARRIED = re.compile(r"[\x00-\x1f\ud800-\udfff]|\s\Z")
_LABEL_STUDIO = re.compile(
    r"(?:https?://[^/]+)?/data/"
    r"(?:upload/(?:\d+/)?(?:[0-9a-f]{8}-)?(?P<upload>[^/]+)|local-files/?\?d=(?P<local>.+))"
)


def path_cells(images: Iterable[object], folder: Path, keep_absolute: bool = False) -> list[str]:
    """The images as a table in `folder` names them."""

    @cache
    def way_to(parent: str) -> str:
        if keep_absolute and os.path.isabs(parent):
            return parent
        try:
            way, real = os.path.relpath(parent or ".", folder), os.path.realpath(parent)
            if os.path.realpath(os.path.join(folder, way)) != real:  # `..` out of a linked folder
                way = os.path.relpath(real, os.path.realpath(folder))
        except ValueError:  # Windows has no way from one drive to another
            return os.path.abspath(parent)
        return "" if way == "." else way

    def cell(image: object) -> str:
        if not isinstance(image, str):
            return str(image)
        parent, name = os.path.split(image)
        path = os.path.join(way_to(parent), name).replace(os.path.sep, "/")
        if _NOT_CARRIED.search(path):
            return "file:" + quote(os.fsencode(path))
        return f"./{path}" if re.match(r"\s|file:|<image", path) else path

    return [cell(image) for image in images]


def _alike(name: str) -> str:
    """The same for spellings that macOS or Windows take for one file."""
    return unicodedata.normalize("NFC", name).casefold().strip()


def _as_uploaded(name: str) -> str:
    """Label Studio keeps only these characters of a file's name."""
    return re.sub(r"[^-\w.]", "", _alike(name).replace(" ", "_"))


def _stem(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in SUFFIXES else name


def _index(items: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return dict(found)


class _Folder:
    """A folder's names, listed once, since asking for each of a million files is slow."""

    def __init__(self, path: str) -> None:
        self.names: set[str] = set()
        with suppress(OSError, ValueError):
            self.names = set(os.listdir(path or "."))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return _index(self.names, _alike)

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        return _index((n for n in self.names if _stem(n) != n), lambda n: _alike(_stem(n)))

    def meant_by(self, name: str) -> list[str]:
        if name in self.names:
            return [name]
        spellings = [name]
        if not name.isascii():
            with suppress(UnicodeError):  # a name's bytes that were taken for Windows' code page
                spellings.append(os.fsdecode(name.encode("cp1252")))
        for key in map(_alike, spellings):
            if found := self._by_name.get(key) or self._by_stem.get(key):
                return found
        return []


class Finder:
    """Turns a table's cells into the paths of files. A cell that fits none stays as it is.

    Paths start from `folder`, or failing that from one of `others`. A name that says nothing of
    its folder is looked for `among` these images, by default all below `folder`.
    """

    def __init__(
        self, folder: str, others: Iterable[str] = (), among: Iterable[str] | None = None
    ) -> None:
        self._folder, self._among = folder, among
        real = os.path.realpath(folder)
        self._others = [start for start in dict.fromkeys(others) if start != real]
        self._others += [real] * (real != os.path.abspath(folder))
        self._listing, self._parents = cache(_Folder), cache(self._parents_of)

    def located(self, rows: list[Row]) -> list[Row]:
        found: list[Row] = []
        lost = []
        for row in rows:
            path, exists = self._locate(row)
            if not exists:
                lost.append(len(found))
            found.append(Row(path, *row[1:]))
        # A bare name among paths that lead somewhere is a missing file, not a file elsewhere.
        bare_too, by_name = len(lost) == len(rows), 0
        for place in lost:
            if paths := self._named(str(rows[place].image), bare_too):
                found[place] = found[place]._replace(image=_only(paths, rows[place]))
                by_name += 1
        if by_name:
            notice(f"Found {by_name:,} of the listed images by their names alone.")
        return found

    def _locate(self, row: Row) -> tuple[ImageSource, bool]:
        cell = row.image
        if not isinstance(cell, str) or (cell[0] == "<" and _IN_MEMORY.fullmatch(cell)):
            return cell, True
        if cell.startswith("file:"):
            escaped = re.sub(r"^file:(//(?=/)(/(?=[A-Za-z]:))?)?", "", cell)
            cell = unquote(escaped, errors="surrogateescape").replace("\0", "")
        # Outside Windows a backslash may be part of a name.
        for spelling in (cell, cell.replace("\\", "/")) if "\\" in cell else (cell,):
            cut = spelling.rfind("/") + 1
            name, (written, parents) = spelling[cut:], self._parents(spelling[:cut])
            for parent, listing in parents:
                if names := listing.meant_by(name):
                    path = parent + _only(names, row)
                    return os.path.normpath(path) if "\\" in name else path, True
        return written + name, False

    def _parents_of(self, way: str) -> tuple[str, list[tuple[str, _Folder]]]:
        """The folder as it is written, and those that exist of the folders that it may mean."""
        written = os.path.normpath(os.path.join(self._folder, way))
        meant = [written, *(os.path.normpath(os.path.join(s, way)) for s in self._others)]
        folders = [_with_slash(folder) for path in meant for folder in self._respelled(path)]
        listed = ((folder, self._listing(folder)) for folder in dict.fromkeys(folders))
        return _with_slash(written), [pair for pair in listed if pair[1].names]

    def _respelled(self, folder: str) -> list[str]:
        found, missing = [folder], []
        while not os.path.isdir(folder or ".") and os.path.basename(folder):
            folder, name = os.path.split(folder)
            found = [folder]
            missing.append(name)
        for name in reversed(missing):
            found = [os.path.join(f, n) for f in found for n in self._listing(f).meant_by(name)]
        return found

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        images = self._among
        if images is None:
            images = []
            with suppress(OSError):
                below = find_images(Path(self._folder))
                images = [os.path.join(self._folder, *parts) for parts in below]
        return _index(images, lambda path: _as_uploaded(_stem(os.path.basename(path))))

    def _named(self, cell: str, bare_too: bool) -> list[str]:
        """The images that a bare name, or one from Label Studio, may mean."""
        exported = _LABEL_STUDIO.fullmatch(cell) if "/data/" in cell else None
        if not (exported or (bare_too and "/" not in cell and "\\" not in cell and self._by_name)):
            return []
        written = unquote(exported["upload"] or exported["local"]) if exported else cell
        *folders, name = written.replace("\\", "/").split("/")
        form = _as_uploaded if exported else _alike

        def fits(path: str) -> bool:
            *own_folders, own = Path(os.path.abspath(path)).parts
            pairs = zip(reversed(folders), reversed(own_folders), strict=False)
            same_name = form(name) in (form(own), form(_stem(own)))
            return same_name and all(_alike(one) == _alike(other) for one, other in pairs)

        return [path for path in self._by_name.get(_as_uploaded(_stem(name)), ()) if fits(path)]


def _with_slash(folder: str) -> str:
    return "" if folder in ("", ".") else os.path.join(folder, "")


def _only(paths: list[str], row: Row) -> str:
    if len(paths) > 1:
        raise DN2AError(
            f"{row.where}: {row.image} may mean any of {some(sorted(paths), 3)}; give its full path"
        )
    return paths[0]
