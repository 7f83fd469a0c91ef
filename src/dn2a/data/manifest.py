"""Manifests: CSV, TSV or Parquet files that list images, as people and spreadsheets save them."""

import csv
import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dn2a._util.files import write_bytes
from dn2a.data.frames import Renamed, find_columns, from_folder, plain, read_frame
from dn2a.data.table import Row
from dn2a.errors import DN2AError

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
MAX_BYTES = 2**30
MAX_ROWS = 5_000_000
_HEADER_WITHIN = 50

# A spreadsheet runs such a cell as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")

Lines = Iterator[tuple[int, Sequence[str]]]


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table whose text cells stay text in a spreadsheet."""
    text = io.StringIO()
    csv.writer(text).writerows([header, *([_guarded(cell) for cell in row] for row in rows)])
    write_bytes(path, text.getvalue().encode(errors="surrogateescape"))


def _guarded(cell: Any) -> Any:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def _unguarded(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def read_manifest(path: Path, columns: Renamed = None) -> list[Row]:
    if path.stat().st_size > MAX_BYTES:
        raise DN2AError(f"{path} is larger than {MAX_BYTES >> 30} GiB, the limit for a manifest")
    try:
        if path.suffix.lower() == ".parquet":
            import pyarrow.parquet

            _refuse_too_many(path, pyarrow.parquet.read_metadata(path).num_rows)
            table = pyarrow.parquet.read_table(path)
            return read_frame(table, columns, where=path.name, folder=str(path.parent))
        lines = _text_lines(path, plain((columns or {}).get("path", "path")))
        rows = list(_rows(path, lines, columns))
    except UnicodeDecodeError as error:
        raise DN2AError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except (csv.Error, ValueError) as error:
        raise DN2AError(f"cannot read {path}: {error}") from error
    if not rows:
        raise DN2AError(f"{path} lists no images")
    return rows


def _refuse_too_many(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise DN2AError(f"{path} has more than {MAX_ROWS:,} rows, the limit for a manifest")


def _text_lines(path: Path, path_title: str) -> Lines:
    """Numbered lines from the header on. The header is the first line with the path column."""
    with path.open("rb") as raw:
        _refuse_too_many(path, sum(b.count(b"\n") for b in iter(lambda: raw.read(2**20), b"")) - 1)
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(itertools.islice(file, _HEADER_WITHIN))
        for (start, line), delimiter in itertools.product(enumerate(head), ",;\t|"):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if path_title in map(plain, cells):
                rest = itertools.chain(head[start:], file)
                reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True)
                for cells in reader:
                    yield start + reader.line_num, cells
                return
    yield 1, [line.strip()[:200] for line in head[:1]]


def _rows(path: Path, lines: Lines, columns: Renamed) -> Iterator[Row]:
    _, titles = next(lines)
    header, places = list(map(plain, titles)), find_columns(path, titles, columns)
    folder = os.path.dirname(path)
    for number, cells in lines:
        where = f"{path.name} row {number}"
        if any(cell.strip() for cell in cells[len(header) :]):
            raise DN2AError(f"{where} has more cells than the header; quote names with commas")
        values = ["" if p is None or p >= len(cells) else _unguarded(cells[p]) for p in places]
        image, domain, label, group, split = values
        if not any(values) or list(map(plain, cells)) == header:
            continue
        if any("\n" in value or "\r" in value for value in values):
            raise DN2AError(f"{where} has a line break in a cell; is a quote left open?")
        if not image:
            raise DN2AError(f"{where} has no path")
        yield Row(from_folder(folder, image), domain, label, group, split, where)
