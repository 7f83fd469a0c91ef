"""Manifests: CSV, TSV or Parquet files that list images, as people and spreadsheets save them."""

import csv
import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dn2a.console import notice
from dn2a.data.dataset import Row
from dn2a.errors import DN2AError, some, unknown
from dn2a.files import write_bytes

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
FIELDS = ("path", "domain", "label", "group", "split")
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


def read_manifest(path: Path, columns: Mapping[str, str] | None = None) -> list[Row]:
    """The rows of a manifest. `columns` maps our column names to the file's."""
    for name in (columns or {}).keys() - set(FIELDS):
        raise unknown("column", name, FIELDS)
    titles = {name: (columns or {}).get(name, name).strip().casefold() for name in FIELDS}
    if path.stat().st_size > MAX_BYTES:
        raise DN2AError(f"{path} is larger than {MAX_BYTES >> 30} GiB, the limit for a manifest")
    try:
        parquet = path.suffix.lower() == ".parquet"
        lines = _parquet_lines(path) if parquet else _text_lines(path, titles["path"])
        rows = list(_rows(path, lines, titles, required={"path", *(columns or {})}))
    except UnicodeDecodeError as error:
        raise DN2AError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except (csv.Error, ValueError) as error:
        raise DN2AError(f"cannot read {path}: {error}") from error
    if not rows:
        raise DN2AError(f"{path} lists no images")
    return merged(rows)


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
            if path_title in (cell.strip().casefold() for cell in cells):
                rest = itertools.chain(head[start:], file)
                reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True)
                for cells in reader:
                    yield start + reader.line_num, cells
                return
    yield 1, [line.strip()[:200] for line in head[:1]]


def _parquet_lines(path: Path) -> Lines:
    import pyarrow.parquet

    def text(value: Any) -> str:
        # pandas turns whole numbers into floats, and blanks into NaN, in a column with gaps.
        if isinstance(value, float):
            return "" if value != value else str(value).removesuffix(".0")
        return "" if value is None else str(value)

    file = pyarrow.parquet.ParquetFile(path)
    _refuse_too_many(path, file.metadata.num_rows)
    yield 0, file.schema_arrow.names
    records = (record for batch in file.iter_batches() for record in batch.to_pylist())
    for number, record in enumerate(records, start=1):
        yield number, [text(value) for value in record.values()]


def _rows(path: Path, lines: Lines, titles: dict[str, str], required: set[str]) -> Iterator[Row]:
    _, cells = next(lines)
    header = [cell.strip().casefold() for cell in cells]
    for name, title in titles.items():
        if header.count(title) > 1:
            raise DN2AError(f"{path} has two columns called {title!r}")
        if name in required and title not in header:
            raise DN2AError(
                f"{path} has no column {title!r} (its first line: {some(cells, 12)}); "
                f"name the right one with --column {name}=NAME"
            )
    places = [header.index(title) if title in header else None for title in titles.values()]
    unused = [title for title in header if title and title not in titles.values()]
    if unused and not {titles["domain"], titles["label"]} <= set(header):
        notice(f"{path}: not using the columns {some(unused)}; --column maps them, as label=NAME")

    folder = os.path.dirname(path)
    for number, cells in lines:
        where = f"{path.name} row {number}"
        if any(cell.strip() for cell in cells[len(header) :]):
            raise DN2AError(f"{where} has more cells than the header; quote names with commas")
        values = ["" if p is None or p >= len(cells) else _unguarded(cells[p]) for p in places]
        image, domain, label, group, split = values
        if not any(values) or [cell.strip().casefold() for cell in cells] == header:
            continue
        if any("\n" in value or "\r" in value for value in values):
            raise DN2AError(f"{where} has a line break in a cell; is a quote left open?")
        if not image:
            raise DN2AError(f"{where} has no path")
        image = os.path.normpath(os.path.join(folder, image.replace("\\", "/")))
        yield Row(image, domain, label, group, split, where)


def merged(rows: Iterable[Row]) -> list[Row]:
    """One row a path. Later rows fill in blanks, and must otherwise agree."""
    by_path: dict[str, Row] = {}
    for row in rows:
        first = by_path.setdefault(row.path, row)
        if first is row:
            continue
        for name, old, new in zip(FIELDS, first, row, strict=False):
            if old and new and old != new:
                raise DN2AError(
                    f"{row.path} has two {name}s: {old!r} ({first.where}) and {new!r} ({row.where})"
                )
        filled = Row(*(old or new for old, new in zip(first, row, strict=True)))
        by_path[row.path] = filled if first.label else filled._replace(where=row.where)
    return list(by_path.values())
