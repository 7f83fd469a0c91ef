"""The table of images that every command works on."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dn2a._util.results import Columns, Tabular
from dn2a.data.names import encodable, plain_name, without_point
from dn2a.data.sources import ImageSource
from dn2a.errors import DN2AError, unknown

NO_DOMAIN = "all"
SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "crossval", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_FIELDS = ("domain", "label", "group", "split")
_COLUMNS = ("images", "domains", "labels", "groups", "splits", "numbers", "wheres")

Texts = NDArray[np.object_]


class Row(NamedTuple):
    """One image. Blank text means not given; `where` locates the row for messages."""

    image: ImageSource
    domain: str = ""
    label: str = ""
    group: str = ""
    split: str = ""
    where: str = ""
    number: int = 0


@dataclass(frozen=True, repr=False)
class Table(Tabular):
    """Equally long arrays, one entry an image. A blank label means unlabelled.

    `numbers` are the images' places in what the user gave. `origin` holds the arguments of
    `read_data` that would read it again, if it came from files. `wheres` locate the rows for
    messages, and `manifests` are the files that were read.
    """

    images: NDArray[np.object_]
    domains: Texts
    labels: Texts
    groups: Texts
    splits: Texts
    numbers: NDArray[np.int64]
    origin: dict[str, Any] = field(default_factory=dict)
    wheres: Texts | None = None
    manifests: tuple[str, ...] = ()

    @classmethod
    def from_rows(cls, rows: Sequence[Row], origin: dict[str, Any] | None = None) -> "Table":
        splits, has_domains = [], any(row.domain for row in rows)
        for row in rows:
            if has_domains and not row.domain:
                raise DN2AError(
                    f"{row.where} has no domain, while other images have one "
                    f"(its path is {os.path.basename(str(row.image))!r})"
                )
            if row.split and row.split.lower() not in SPLITS:
                raise DN2AError(f"{row.where}: split is {row.split!r}, not train, val or test")
            splits.append(SPLITS.get(row.split.lower(), "train"))
        columns = (
            [row.image for row in rows],
            _names("domain", [row.domain or NO_DOMAIN for row in rows], rows),
            _names("label", [row.label for row in rows], rows),
            [row.group for row in rows],
            splits,
            [row.where or str(row.image) for row in rows],
        )
        images, domains, labels, groups, parts, wheres = (np.array(c, object) for c in columns)
        numbers = np.array([row.number for row in rows], np.int64)
        return cls(images, domains, labels, groups, parts, numbers, origin or {}, wheres)

    def rows(self) -> list[Row]:
        texts = self.domains, self.labels, self.groups, self.splits
        return list(map(Row, self.images, *texts, self.places))

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        return f"Table({len(self):,} images, {self.labelled.sum():,} labelled)"

    def __getitem__(self, rows: Any) -> "Table":
        columns = {name: getattr(self, name) for name in _COLUMNS}
        return replace(self, **{n: own[rows] for n, own in columns.items() if own is not None})

    @property
    def _columns(self) -> Columns:  # type: ignore[override]
        return {"path": self.paths} | {name: getattr(self, f"{name}s") for name in _FIELDS}

    @cached_property
    def paths(self) -> Texts:
        """Each file's path, or for an image in memory a name such as `<image 3>`."""
        return np.array([str(image) for image in self.images], dtype=object)

    @property
    def places(self) -> Texts:
        """Where each image got its label: a manifest's row, or its path."""
        return self.paths if self.wheres is None else self.wheres

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return np.asarray(self.labels != "")

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.labels) - {""})

    def in_domains(self, names: Iterable[str]) -> NDArray[np.bool_]:
        """Which images belong to the named domains, all of which must exist."""
        wanted = {plain_name(name) for name in set(names)}
        for name in wanted - set(self.domains):
            raise unknown("domain", name, set(self.domains))
        return np.array([domain in wanted for domain in self.domains], dtype=bool)

    def sources(self, holdout: Iterable[str]) -> "Table":
        """What training may see: no held-out domain and no test split."""
        sources = self[~self.in_domains(holdout) & (self.splits != "test")]
        if not (sources.splits == "train").any():
            raise DN2AError("no training images are left outside the held-out domains and splits")
        return sources

    def showing(self, labels: NDArray[np.bool_]) -> Texts:
        """The labels, with those of all other training images made blank."""
        return np.where(labels | (self.splits != "train"), self.labels, "")


def codes(names: Iterable[str], known: Sequence[str] | None = None) -> NDArray[np.int64]:
    """Each name's place in `known` (by default the sorted names); -1 for blanks and strangers."""
    names = list(names)
    known = sorted(set(names) - {""}) if known is None else known
    places = {name: place for place, name in enumerate(known)}
    return np.array([places.get(name, -1) for name in names], dtype=np.int64)


def group_codes(groups: Iterable[str]) -> NDArray[np.int64]:
    """A number per group; an image without one is a group of its own."""
    named = codes(groups)
    return np.where(named >= 0, named + len(named), np.arange(len(named)))


def as_text(value: Any) -> str:
    """A cell of a frame as a manifest would hold it."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple) and len(value) < 2:  # as labelling tools store one choice
        return as_text(value[0]) if value else ""
    if isinstance(value, list | tuple | dict):
        raise DN2AError(f"a label, domain or group must be one name or number, not {value!r:.60}")
    # pandas turns whole numbers into floats, and blanks into NaN, in a column with gaps.
    if isinstance(value, float):
        return "" if value != value else str(value).removesuffix(".0")
    value = os.fsdecode(value) if isinstance(value, bytes) else value
    return "" if value is None else str(value).strip()


def as_label(value: Any) -> str:
    """As in scikit-learn and Hugging Face, the number -1 is no label."""
    text = as_text(value)
    return "" if text == "-1" and not isinstance(value, str) else text


def merged(rows: Iterable[Row], key: Callable[[ImageSource], object] = str) -> list[Row]:
    """One row an image. Later rows fill in blanks, and must otherwise agree."""
    found: dict[object, Row] = {}
    for row in rows:
        if (first := found.setdefault(name := key(row.image), row)) is row:
            continue
        for kind in _FIELDS:
            old, new = getattr(first, kind), getattr(row, kind)
            if old and new and not _agree(kind, old, new):
                raise DN2AError(
                    f"{name} has two {kind}s: {old!r} ({first.where}) and {new!r} ({row.where})"
                )
        filled = {kind: getattr(first, kind) or getattr(row, kind) for kind in _FIELDS}
        found[name] = first._replace(**filled, where=(first if first.label else row).where)
    return list(found.values())


def _agree(kind: str, one: str, other: str) -> bool:
    if kind == "split":
        return SPLITS.get(one.lower(), one) == SPLITS.get(other.lower(), other)
    return is_same_name(one, other)


def is_same_name(one: str, other: str) -> bool:
    return one == other or without_point(plain_name(one)) == without_point(plain_name(other))


def counts(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(name for name in names if name).items()))


def _names(kind: str, names: list[str], rows: Sequence[Row]) -> list[str]:
    """The names made plain; those that differ only in case are refused."""
    forms = {name: plain_name(name) for name in dict.fromkeys(names)}
    spelled = Counter(map(without_point, set(forms.values())))
    forms |= {n: whole for n, own in forms.items() if spelled[whole := without_point(own)] > 1}
    if kind == "label":  # they go into the files that we write
        forms = {name: plain_name(encodable(form)) for name, form in forms.items()}
    spellings: dict[str, str] = {}
    for name, form in forms.items():
        first = spellings.setdefault(form.casefold(), name)
        if forms[first] != form:
            here, there = (rows[names.index(n)].where for n in (first, name))
            raise DN2AError(
                f"the {kind}s {first!r} ({here}) and {name!r} "
                f"({there}) differ only in case; spell them alike or rename one"
            )
    return [forms[name] for name in names]
