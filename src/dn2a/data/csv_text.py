"""CSV files as text: from bytes to numbered records, and back."""

import csv
import io
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import charset_normalizer

from dn2a._util.notices import warn
from dn2a.data.folders import SUFFIXES
from dn2a.data.frames import plain
from dn2a.data.names import encodable
from dn2a.errors import DN2AError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# In that code page, what other scripts and stray UTF-8 turn into, and no Western word does.
_GARBLED = re.compile(
    r"[\xc0-\xff]{4}|[^\0-\x7f]{5}|[,;\t/\n][^\0-\x7f]{2,}[,;\t/\r\n]|Ã[\xa0-\xbf]|ï»¿"
)
_HEADER_WITHIN = 50
# A spreadsheet runs such a cell as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")

Records = Iterator[tuple[int, list[str]]]


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """A table whose text cells stay text in a spreadsheet."""
    written = io.StringIO()
    csv.writer(written).writerows([header, *([guarded(cell) for cell in row] for row in rows)])
    return text_bytes(written.getvalue())


def text_bytes(text: str) -> bytes:
    text = encodable(text)
    # Excel needs the byte-order mark to see UTF-8. Scripts trip on it, so ASCII goes without.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "replace")


def guarded(cell: Any) -> Any:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def decoded(path: Path, content: bytes) -> str:
    # A sample of one byte leaves the choice to what decodes. By its statistics, the library takes
    # one short table in ten for another code page, valid UTF-8 too.
    reading = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    is_workbook = content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0"))
    is_western = reading is not None and reading.encoding == "cp1252"
    if reading is None or is_workbook or (is_western and _GARBLED.search(str(reading))):
        raise DN2AError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text; save it as CSV UTF-8")
    if is_western:
        warn(f"Reading {path} as Windows-1252; if names look wrong, save it as CSV UTF-8.")
    return str(reading).replace("\0", "").removesuffix("\x1a")


def records(path: Path, text: str, path_titles: Collection[str], titles: set[str]) -> Records:
    """The header and the rows, each with the number of its first line. None is passed over.

    The header is the line with one of `path_titles` that has most of `titles`.
    """
    file = io.StringIO(text, newline="")
    head = list(itertools.islice(file, _HEADER_WITHIN))
    best, start, delimiter, place = 0, 0, ",", 0
    for (index, line), mark in itertools.product(enumerate(head), ",;\t|"):
        header = [plain(cell) for cell in _cells(line, mark)]
        own = [header.index(title) for title in path_titles if title in header]
        if own and (known := len(titles.intersection(header))) > best:
            best, start, delimiter, place = known, index, mark, own[0]
    if not best:
        yield 1, [line.strip()[:200] for line in head[:1]]
        return
    width = len(_cells(head[start], delimiter))
    for number, line in enumerate(head[:start], 1):
        if any(map(_names_image, _cells(line, delimiter)[place : place + 1])):
            raise DN2AError(
                f"{path.name} row {number} lists an image above the header, which is row "
                f"{start + 1}; move the header to the top"
            )
    if delimiter == "," and re.search(r",\w+;+(label)?\s*$", head[start]):
        raise DN2AError(
            f"{path.name} row {start + 1} mixes commas and semicolons, as when a spreadsheet shows "
            "all columns in one; split them with Text to Columns"
        )

    # An open quote swallows the blank line that is added at the end.
    lines = itertools.chain(head[start:], file, ["\n"])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number, cells = start + 1, []
    try:
        for cells in reader:
            first, number = number, start + reader.line_num + 1
            if number - first > 1 and _swallows_rows(cells, delimiter, place, width):
                raise _open_quote(path, first)
            yield first, cells
    except csv.Error as error:
        raise DN2AError(
            f"{path.name} row {number} has a cell that is too long; is a quote left open?"
        ) from error
    if cells:
        raise _open_quote(path, first)


def _open_quote(path: Path, number: int) -> DN2AError:
    return DN2AError(f"{path.name} row {number} leaves a quote open; close or remove it")


def _cells(line: str, delimiter: str) -> list[str]:
    lines = [line[: csv.field_size_limit()]]
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])


def _names_image(cell: str) -> bool:
    return os.path.splitext(cell.strip(' "'))[1].lower() in SUFFIXES


def _swallows_rows(cells: list[str], delimiter: str, place: int, width: int) -> bool:
    """Whether a cell of several lines holds rows of the table, where a note would hold prose."""
    for column, cell in enumerate(cells):
        first, *rest = re.split("[\r\n]", cell)
        for line in [delimiter * column + first, *rest] if rest else ():
            parts = line.split(delimiter)
            if len(parts) > max(place, 1) and (
                _names_image(parts[place])
                or (len(parts) >= width and re.fullmatch(r"\S*[\d/\\]\S*", parts[place].strip()))
            ):
                return True
    return False
