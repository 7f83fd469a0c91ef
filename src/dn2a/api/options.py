"""Arguments that several verbs share."""

from collections.abc import Iterable, Mapping
from typing import Any

from dn2a.data.table import as_text
from dn2a.errors import DN2AError

Names = str | Iterable[str] | None


def as_names(names: Names) -> tuple[str, ...]:
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(sorted(set(map(as_text, names if several else [names])) - {""}))  # type: ignore[arg-type]


def overrides(settings: Mapping[str, Any] | None, **options: Any) -> dict[str, Any]:
    """`settings` together with the options that were given; no setting may come by both ways."""
    given = {name: value for name, value in options.items() if value is not None and value != ()}
    values = dict(settings or {})
    for name in given.keys() & values.keys():
        raise DN2AError(f"{name} is given twice, as an option and as a setting")
    if "holdout" in values:
        values["holdout"] = as_names(values["holdout"])
    return values | given


def check_devices(devices: int) -> None:
    if devices < 1:
        raise DN2AError("--devices must be at least 1")
