"""A labels file that is edited in place: only the cells that were decided on change."""

import csv
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from dn2a.data.csv_text import decoded, guarded, records, text_bytes
from dn2a.data.frames import Renamed, column_titles, plain
from dn2a.data.manifest import read_manifest
from dn2a.data.names import plain_name
from dn2a.data.paths import path_cells
from dn2a.data.reading import place_finder
from dn2a.data.table import Row, Table, merged

DECISION = "dn2a_decision"
CHOSEN, REVIEWED, SKIPPED, NO_CLASS = "chosen", "reviewed", "skipped", "none of these"
PASSED_OVER = (SKIPPED, NO_CLASS)


class Decision(NamedTuple):
    """A person's class for an image and how it was given, or why there is none."""

    label: str = ""
    how: str = ""


UNDECIDED = Decision()


class _Record(NamedTuple):
    cells: list[str]
    text: str  # as it stands in the file
    row: int | None = None  # of the table
    is_ours: bool = False


@dataclass(frozen=True)
class LabelsFile:
    """The file's content, for the images of `table`. The first record is the header.

    `decisions` has the table's rows that the file lists, in its order. `strangers` are the file's
    rows whose images the table lacks.
    """

    path: Path
    table: Table
    titles: dict[str, list[str]]
    above: str
    delimiter: str
    lines: list[_Record]
    decisions: dict[int, Decision]
    strangers: list[Row]

    @classmethod
    def read(cls, path: Path, table: Table) -> Self:
        """As `fit --labels` reads it. A file that is missing or empty gets a header."""
        given: Renamed = table.origin.get("columns")
        columns, spare = (None, given) if table.manifests else (given, None)
        titles, content = column_titles(columns, spare), path.read_bytes() if path.exists() else b""
        text = decoded(path, content) if content else ""
        if not text.strip():
            header = [(given or {}).get(name, name) for name in ("path", "domain", "label")]
            text = _line(header, "\t" if path.suffix.lower() == ".tsv" else ",")
        text += "\r\n" * (not text.endswith(("\n", "\r")))
        known = {title for own in titles.values() for title in own}
        starts, cells = zip(*records(path, text, titles["path"], known), strict=True)
        raw = io.StringIO(text, newline="").readlines()
        ends = (*starts[1:], len(raw) + 1)
        texts = ("".join(raw[start - 1 : end - 1]) for start, end in zip(starts, ends, strict=True))
        lines = list(map(_Record, cells, texts))
        delimiter = max(",;\t|", key=lambda mark: _cells(lines[0].text, mark) == cells[0])
        file = cls(path, table, titles, "".join(raw[: starts[0] - 1]), delimiter, lines, {}, [])
        if file._place("path") is None or any("".join(own).strip() for own in cells[1:]):
            images = (image for image in table.images if isinstance(image, str))
            file._match(read_manifest(path, columns, spare, images), starts)
        return file

    def _match(self, listed: list[Row], starts: tuple[int, ...]) -> None:
        places = {f"{self.path.name} row {start}": n for n, start in enumerate(starts)}
        row_of, found = place_finder(self.table.rows()), []
        at_path, at_decision = self._place("path") or 0, self._place(DECISION)
        folder, hows = os.path.abspath(self.path.parent), {}
        for own in listed:
            if (row := row_of(own.image)) is None:
                self.strangers.append(own)
                continue
            found.append(own._replace(image=self.table.images[row], domain="", number=row))
            record = self.lines[places[own.where]]._replace(row=row)
            if at_decision is not None and at_decision < len(record.cells):
                hows[row] = record.cells[at_decision].strip()
            is_bare = not set(record.cells[at_path]) & set("/\\<")
            # A name without its folder is found only while no other row has a path.
            if is_bare and os.path.dirname(os.path.abspath(str(own.image))) != folder:
                record = self._with(record, {at_path: self._path_cells([row])[0]})
            self.lines[places[own.where]] = record
        for own in merged(found):
            label, how = plain_name(own.label), hows.get(own.number, "")
            fits = how in ((CHOSEN, REVIEWED) if label else PASSED_OVER)
            self.decisions[own.number] = Decision(label, how * fits)

    def _place(self, column: str) -> int | None:
        header = [plain(title) for title in self.lines[0].cells]
        return next(
            (header.index(t) for t in self.titles.get(column, [column]) if t in header), None
        )

    def _path_cells(self, rows: list[int]) -> list[str]:
        return path_cells(self.table.images[rows], Path(os.path.realpath(self.path)).parent)

    def _with(self, record: _Record, values: Mapping[int | None, str]) -> _Record:
        cells = record.cells + [""] * (len(self.lines[0].cells) - len(record.cells))
        cells = [guarded(values[n]) if n in values else cell for n, cell in enumerate(cells)]
        return record._replace(cells=cells, text=_line(cells, self.delimiter))

    def _with_column(self, column: str) -> Self:
        if self._place(column) is not None:
            return self
        header = self.lines[0].cells

        def wider(record: _Record) -> _Record:
            if not (record.text and "".join(record.cells).strip()):
                return record
            cells = (record.cells + [""] * len(header))[: len(header)]
            is_header = list(map(plain, cells)) == list(map(plain, header))
            cells.append(column * is_header)
            return record._replace(cells=cells, text=_line(cells, self.delimiter))

        return replace(self, lines=list(map(wider, self.lines)))

    def edited(self, changes: Mapping[int, Decision]) -> Self:
        """With these decisions. A row that was added here goes again when it is undecided."""
        file = self._with_column("label")._with_column(DECISION)
        new = [row for row in changes if row not in file.decisions]
        at_path, at_domain, at_label, at_decision = map(
            file._place, ("path", "domain", "label", DECISION)
        )
        lines = file.lines + [
            file._with(_Record([], "", row, True), {at_path: cell, at_domain: domain})
            for row, cell, domain in zip(
                new, file._path_cells(new), file.table.domains[new], strict=True
            )
        ]
        for place, record in enumerate(lines):
            if record.row is not None and (decision := changes.get(record.row)):
                record = file._with(record, {at_label: decision.label, at_decision: decision.how})
                is_spare = record.is_ours and decision == UNDECIDED
                lines[place] = record._replace(text="") if is_spare else record
        return replace(file, lines=lines, decisions={**file.decisions, **changes})

    def content(self) -> bytes:
        return text_bytes(self.above + "".join([record.text for record in self.lines]))


def _cells(text: str, delimiter: str) -> list[str]:
    lines = io.StringIO(text, newline="")
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])


def _line(cells: list[str], delimiter: str) -> str:
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter).writerow(cells)
    return written.getvalue()
