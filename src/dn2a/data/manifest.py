"""Manifests: CSV, TSV or Parquet files that list images, as people and spreadsheets save them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from dn2a._util.files import write_bytes
from dn2a._util.notices import warn
from dn2a.data.csv_text import Records, csv_bytes, decoded, records, unguarded
from dn2a.data.frames import Renamed, column_titles, find_columns, plain, read_frame
from dn2a.data.names import UNKNOWN, UNREADABLE, are_whole, without_point
from dn2a.data.paths import Finder
from dn2a.data.table import Row
from dn2a.errors import DN2AError

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
MAX_BYTES = 2**30
MAX_ROWS = 5_000_000
_LONGEST_ROW = 10_000
PICKS = ("path", "domain", "label", "number")
PREDICTIONS = ("path", "label", "confidence")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    write_bytes(path, csv_bytes(header, rows))


def read_manifest(
    path: Path, columns: Renamed = None, spare: Renamed = None, among: Iterable[str] | None = None
) -> list[Row]:
    """`spare` names columns to use if ours are missing; `among` are the images that it labels."""
    if path.stat().st_size > MAX_BYTES:
        raise DN2AError(f"{path} is larger than {MAX_BYTES >> 30} GiB, the limit for a manifest")
    other_starts = [os.path.dirname(os.path.realpath(path))]
    if path.suffix.lower() == ".parquet":
        rows = _parquet_rows(path, columns, spare)
    else:
        content = path.read_bytes()
        _refuse_too_many(path, max(content.count(b"\n"), content.count(b"\r")) - 1)
        titles = column_titles(columns, spare)
        known = {title for own in titles.values() for title in own}
        lines = records(path, decoded(path, content), titles["path"], known)
        _, header = next(lines)
        rows = list(_rows(path, lines, header, find_columns(path, header, columns, spare)))
        if tuple(map(plain, header[:3])) == PREDICTIONS:
            rows = _without_our_answers(path, rows)
            other_starts.append(os.getcwd())  # from where version 0.1.0 wrote these paths
    if not rows:
        raise DN2AError(f"{path} lists no images")
    labels = {row.label for row in rows}
    if any(without_point(label) != label for label in labels) and are_whole(labels):
        rows = [row._replace(label=without_point(row.label)) for row in rows]
    return Finder(os.path.dirname(path), other_starts, among).located(rows)


def _refuse_too_many(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise DN2AError(f"{path} has more than {MAX_ROWS:,} rows, the limit for a manifest")


def _parquet_rows(path: Path, columns: Renamed, spare: Renamed) -> list[Row]:
    import pyarrow.parquet

    try:
        with path.open("rb") as file, pyarrow.parquet.ParquetFile(file) as parquet:
            _refuse_too_many(path, parquet.metadata.num_rows)
            table = parquet.read()
        table.validate(full=True)
        return read_frame(table, columns, where=path.name, spare=spare)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise DN2AError(f"cannot read {path}: {' '.join(str(error).split())}") from error


def _rows(path: Path, lines: Records, titles: list[str], places: list[int | None]) -> Iterator[Row]:
    header, width, name = list(map(plain, titles)), len(titles), path.name
    # Each row is padded by a blank cell, which stands for the columns that the table lacks.
    used = itemgetter(*(-1 if place is None else place for place in places))
    padding, known = [""] * (width + 1), {*header, *(f"\ufeff{title}" for title in header)}
    for number, cells in lines:
        where = f"{name} row {number}"
        if len(cells) > width and "".join(cells[width:]).strip():
            raise DN2AError(f"{where} has more cells than the header; quote names with commas")
        values = list(map(str.strip, used(cells + padding)))
        joined = "".join(values)
        if not joined or joined == "```":  # a table that was pasted with its code fence
            continue
        if values[0].casefold() in known and set(again := list(map(plain, cells))) <= {*header, ""}:
            if again[:width] == header:
                continue
            if len(set(again) - {""}) > 1:
                raise DN2AError(f"{where} is a second header with other columns; split the file")
        if "\n" in joined or "\r" in joined:
            raise DN2AError(f"{where} has a line break in a cell; is a quote left open?")
        if len(joined) > _LONGEST_ROW:
            raise DN2AError(f"{where} has a cell that is too long for a path or a name")
        if not values[0]:
            raise DN2AError(f"{where} has no path")
        image, domain, label, group, split = map(unguarded, values) if "'" in joined else values
        yield Row(image, domain, label, group, split, where)


def _without_our_answers(path: Path, rows: list[Row]) -> list[Row]:
    answers = (UNKNOWN, UNREADABLE)
    if count := sum(row.label in answers for row in rows):
        warn(f"{path}: {count:,} rows say {UNKNOWN} or {UNREADABLE}, and count as unlabelled.")
    return [row._replace(label="") if row.label in answers else row for row in rows]
