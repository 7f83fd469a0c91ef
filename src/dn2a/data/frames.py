"""Data frames, Arrow tables and Hugging Face data sets, as the rows of a manifest."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dn2a._util.notices import printable, warn
from dn2a.data.folders import SUFFIXES
from dn2a.data.sources import is_path, source_of
from dn2a.data.table import Row, as_label, as_text
from dn2a.errors import DN2AError, some, unknown

FIELDS = ("path", "domain", "label", "group", "split")
_LABEL_STUDIO = {"path": "image", "label": "choice"}
_BYTE_SUFFIXES = {suffix.encode() for suffix in SUFFIXES}
_OF_FRAMES = ("columns", "cast_column")
Renamed = Mapping[str, str] | None  # our names for columns, to the user's


def plain(title: object) -> str:
    return str(title).replace("\ufeff", "").strip().casefold()


def column_titles(columns: Renamed, spare: Renamed = None) -> dict[str, list[str]]:
    """For each of `FIELDS` the titles that it may have, the preferred one first."""
    columns, spare = columns or {}, spare or {}
    for name in columns.keys() - set(FIELDS):
        raise unknown("column", name, FIELDS)
    taken = set(map(plain, columns.values()))
    titles = {}
    for name in FIELDS:
        others = (plain(own[name]) for own in (spare, _LABEL_STUDIO) if name in own)
        usual = [name, *(title for title in others if title not in taken)]
        titles[name] = [plain(columns[name])] if name in columns else usual
    return titles


def find_columns(
    where: object, titles: Sequence[Any], columns: Renamed, spare: Renamed = None
) -> list[int | None]:
    """The place of each of `FIELDS` among a table's titles."""
    columns, header = columns or {}, [plain(title) for title in titles]
    wanted = {
        name: next((title for title in own if title in header), own[0])
        for name, own in column_titles(columns, spare).items()
    }
    for name, title in wanted.items():
        if header.count(title) > 1:
            raise DN2AError(f"{where} has two columns called {title!r}")
        if name in {"path", *columns} and title not in header:
            raise DN2AError(
                f"{where} has no column {title!r} (it has: {_listed(titles, 12)}); name the right "
                f"one with --column {name}=NAME, or with columns= in dn2a.read_data"
            )
    unused = [title for title in header if title and title not in wanted.values()]
    if unused and not {wanted["domain"], wanted["label"]} <= set(header):
        names = _listed(unused, 5)
        warn(f"{where}: not using the columns {names}; --column maps them, as label=NAME")
    return [header.index(title) if title in header else None for title in wanted.values()]


def _listed(titles: Sequence[Any], limit: int) -> str:
    return some((printable(title)[:200] for title in titles), limit)


def is_frame(data: Any) -> bool:
    return isinstance(data, Mapping) or any(hasattr(type(data), name) for name in _OF_FRAMES)


def read_frame(
    data: Any, columns: Renamed, first: int = 0, where: str = "the table", spare: Renamed = None
) -> list[Row]:
    """`first` numbers the first image; `spare` names columns to use if ours are missing."""
    titles, column, image_title = _opened(data)
    if image_title and "path" not in (columns or {}):
        columns = {**(columns or {}), "path": image_title}
    places = find_columns(where, titles, columns, spare)
    images, *rest = (None if place is None else column(titles[place]) for place in places)
    if not images or any(values and len(values) != len(images) for values in rest):
        raise DN2AError(f"{where} {'has columns of unequal length' if images else 'is empty'}")
    rows = []
    for number, (image, domain, label, group, split) in enumerate(
        zip(images, *(values or [None] * len(images) for values in rest), strict=True)
    ):
        if isinstance(image, Mapping):  # how Hugging Face stores an image
            image = image.get("bytes") or image.get("path")
        if image is None or (is_path(image) and not str(image).strip()):
            raise DN2AError(f"{where}, row {number} has no path")
        if isinstance(image, bytes) and os.path.splitext(image[-9:].lower())[1] in _BYTE_SUFFIXES:
            image = os.fsdecode(image)  # a path in a column of bytes
        try:
            texts = as_text(domain), as_label(label), as_text(group), as_text(split)
        except DN2AError as error:
            raise DN2AError(f"{where}, row {number}: {error}") from error
        rows.append(Row(source_of(image, first + number), *texts, f"{where}, row {number}"))
    return rows


def _opened(data: Any) -> tuple[list[Any], Callable[[Any], list[Any]], Any]:
    """The titles, a function from one to its values, and the title of a column of images."""
    if isinstance(data, Mapping):
        if not all(hasattr(v, "__len__") and not is_frame(v) for v in data.values()):
            raise DN2AError(f"give columns of images and labels, or one of {some(data)}")
        return list(data), lambda title: list(data[title]), _image_title(list(data))
    if hasattr(data, "cast_column"):
        return _opened_hugging_face(data)
    import narwhals

    try:
        frame = narwhals.from_native(data)
        frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
    except (TypeError, ValueError) as error:
        raise DN2AError(f"cannot read the table: {' '.join(str(error).split())}") from error

    def column(title: Any) -> list[Any]:
        values = frame.get_column(title)
        if values.dtype == narwhals.Datetime:  # Python's own times have no nanoseconds
            values = values.dt.to_string("%Y-%m-%d %H:%M:%S")
        pairs = zip(values.to_list(), values.is_null().to_list(), strict=True)
        return [None if missing else value for value, missing in pairs]

    return frame.columns, column, _image_title(frame.columns)


def _image_title(titles: list[Any]) -> str | None:
    header = {plain(title) for title in titles}
    return "image" if "image" in header and "path" not in header else None


def _opened_hugging_face(data: Any) -> tuple[list[Any], Callable[[Any], list[Any]], Any]:
    if not hasattr(data, "__len__"):
        raise DN2AError("a streaming data set cannot be read twice; load it with streaming=False")
    kinds = data.features
    pictures = [title for title, kind in kinds.items() if type(kind).__name__ == "Image"]
    if len(pictures) > 1 and "image" in pictures:
        pictures = ["image"]

    def column(title: str) -> list[Any]:
        cells = data.with_format("arrow", columns=[title])[:][title]
        if type(kinds[title]).__name__ == "Image":  # the bytes stay in the data set's own memory
            return [
                memoryview(cell["bytes"].as_buffer())
                if cell.is_valid and cell["bytes"].is_valid
                else cell.as_py()
                for cell in cells
            ]
        names = dict(enumerate(getattr(kinds[title], "names", ())))
        return [names.get(value) for value in cells.to_pylist()] if names else cells.to_pylist()

    return list(kinds), column, pictures[0] if len(pictures) == 1 else _image_title(list(kinds))
