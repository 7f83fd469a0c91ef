"""Results are plain lists and dicts that also turn into data frames and show as tables."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar

Item = TypeVar("Item")
Columns = Mapping[str, Any]  # by name, equally long sequences
_ROWS_SHOWN, _LONGEST_CELL = 20, 100


def columns_of(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> Columns:
    rows = list(rows)
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def html_table(columns: Columns, caption: str = "") -> str:
    def line(tag: str, cells: Iterable[Any]) -> str:
        texts = (f"{c:.4g}" if isinstance(c, float) else "" if c is None else str(c) for c in cells)
        shown = (
            text if len(text) <= _LONGEST_CELL else f"…{text[-_LONGEST_CELL:]}" for text in texts
        )
        return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in shown) + "</tr>"

    rows = zip(*(values[:_ROWS_SHOWN] for values in columns.values()), strict=True)
    count = len(next(iter(columns.values())))
    more = f"<p>The first {_ROWS_SHOWN} of {count:,} rows</p>" * (count > _ROWS_SHOWN)
    return (
        f"<p>{html.escape(caption)}</p><table><thead>{line('th', columns)}</thead>"
        f"<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>{more}"
    )


class Tabular:
    """Gives a result with `_columns` its data frames, and its look in a notebook."""

    _columns: Columns
    _caption = ""

    def shown_as(self, columns: Columns, caption: str = "") -> Self:
        self._columns, self._caption = columns, caption
        return self

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame({name: list(values) for name, values in self._columns.items()})

    def to_polars(self) -> Any:
        import polars

        return polars.DataFrame(
            {name: list(values) for name, values in self._columns.items()}, strict=False
        )

    def _repr_html_(self) -> str:
        return html_table(self._columns, self._caption)


class Listing(Tabular, list[Item]):
    """A list that is also a table."""


class Summary(Tabular, dict[str, Any]):
    """A dict of figures that is also a table."""
