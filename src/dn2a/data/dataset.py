"""The table of images that every command works on."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dn2a.errors import DN2AError, unknown

NO_DOMAIN = "all"
SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "crossval", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
COLUMNS = ("paths", "domains", "labels", "groups", "splits")

Texts = NDArray[np.object_]


class Row(NamedTuple):
    """One image. Blank text means not given; `where` locates the row for messages."""

    path: str
    domain: str = ""
    label: str = ""
    group: str = ""
    split: str = ""
    where: str = ""


@dataclass(frozen=True)
class Dataset:
    """Equally long arrays of text, one entry an image. A blank label means unlabelled.

    `origin` holds the arguments of `read_data` that would read it again.
    """

    paths: Texts
    domains: Texts
    labels: Texts
    groups: Texts
    splits: Texts
    origin: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_rows(cls, rows: Sequence[Row], origin: dict[str, Any] | None = None) -> "Dataset":
        splits, has_domains = [], any(row.domain for row in rows)
        for row in rows:
            if has_domains and not row.domain:
                raise DN2AError(f"{row.where} has no domain, while other images have one")
            if row.split and row.split.lower() not in SPLITS:
                raise DN2AError(f"{row.where}: split is {row.split!r}, not train, val or test")
            splits.append(SPLITS.get(row.split.lower(), "train"))
        columns = (
            [row.path for row in rows],
            _names("domain", [row.domain or NO_DOMAIN for row in rows], rows),
            _names("label", [row.label for row in rows], rows),
            [row.group for row in rows],
            splits,
        )
        paths, domains, labels, groups, parts = (np.array(c, dtype=object) for c in columns)
        return cls(paths, domains, labels, groups, parts, origin or {})

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Any) -> "Dataset":
        paths, domains, labels, groups, splits = (getattr(self, name)[rows] for name in COLUMNS)
        return Dataset(paths, domains, labels, groups, splits, self.origin)

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return np.asarray(self.labels != "")

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.labels) - {""})

    def in_domains(self, names: Iterable[str]) -> NDArray[np.bool_]:
        """Which images belong to the named domains, all of which must exist."""
        wanted = {_plain(name) for name in names}
        for name in wanted - set(self.domains):
            raise unknown("domain", name, set(self.domains))
        return np.array([domain in wanted for domain in self.domains], dtype=bool)

    def sources(self, holdout: Iterable[str]) -> "Dataset":
        """What training may see: no held-out domain and no test split."""
        sources = self[~self.in_domains(holdout) & (self.splits != "test")]
        if not (sources.splits == "train").any():
            raise DN2AError("no training images are left outside the held-out domains and splits")
        return sources

    def group_codes(self) -> NDArray[np.int64]:
        """A number per group; an image without one is a group of its own."""
        named = codes(self.groups)
        return np.where(named >= 0, named + len(self), np.arange(len(self)))


def codes(names: Iterable[str], known: Sequence[str] | None = None) -> NDArray[np.int64]:
    """Each name's place in `known` (by default the sorted names); -1 for blanks and strangers."""
    names = list(names)
    known = sorted(set(names) - {""}) if known is None else known
    places = {name: place for place, name in enumerate(known)}
    return np.array([places.get(name, -1) for name in names], dtype=np.int64)


def counts(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(name for name in names if name).items()))


def _plain(name: str) -> str:
    """One spelling for names that look alike: the Unicode form, and the kinds of space."""
    return " ".join(unicodedata.normalize("NFC", re.sub("[\0\u200b\ufeff]", "", name)).split())


def _names(kind: str, names: list[str], rows: Sequence[Row]) -> list[str]:
    """The names made plain; those that differ only in case are refused."""
    forms = {name: _plain(name) for name in dict.fromkeys(names)}
    spellings: dict[str, str] = {}
    for name, form in forms.items():
        first = spellings.setdefault(form.casefold(), name)
        if forms[first] != form:
            here, there = (rows[names.index(n)] for n in (first, name))
            raise DN2AError(
                f"the {kind}s {first!r} ({here.where or here.path}) and {name!r} "
                f"({there.where or there.path}) differ only in case; spell them alike or rename one"
            )
    return [forms[name] for name in names]
