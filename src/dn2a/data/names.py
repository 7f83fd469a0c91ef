"""One spelling for each name of a class, domain or group."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

UNKNOWN, UNREADABLE = "unknown", "unreadable"
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}|(-?\d+)\.0{4,}")  # 1.000 may be a thousand
_EXPONENT = re.compile(r"-?\d\.\d+[eE]\+0\d")
_FRACTION = re.compile(r"-?\d*[.,]\d+")


def plain_name(name: str) -> str:
    """The same for names that look alike: in their Unicode form, and their kinds of space."""
    return " ".join(unicodedata.normalize("NFC", re.sub("[\0\u200b\ufeff]", "", name)).split())


def encodable(name: str) -> str:
    """A folder's name whose bytes are not UTF-8, with those bytes read as Latin-1."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), name)


def without_point(name: str) -> str:
    """`1` for `1.0` and `1.00E+00`, which pandas, NumPy and spreadsheets make of it."""
    if _EXPONENT.fullmatch(name) and float(name).is_integer():
        return str(int(float(name)))
    number = _WHOLE_NUMBER.fullmatch(name)
    return number[1] or number[2] if number else name


def are_whole(names: Iterable[str]) -> bool:
    """Whether no name is a fraction. Beside `1.5`, the point of `1.0` is meant."""
    return not any(_FRACTION.fullmatch(without_point(name)) for name in names)


def as_class(name: str) -> str:
    """A name that cannot be taken for one of `predict`'s own answers."""
    return f"{name} (class)" if name.casefold() in (UNKNOWN, UNREADABLE) else name


def spelled_as(classes: Collection[str], labels: Sequence[str]) -> list[str]:
    """The labels, with each that means one of a model's classes in that class's spelling."""

    def meaning(name: str) -> str:
        return as_class(without_point(plain_name(encodable(name))))

    known = {meaning(name): name for name in classes}
    forms = {n: n if n in classes else known.get(meaning(n), n) for n in set(labels)}
    return [forms[name] for name in labels]
