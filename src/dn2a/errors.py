"""The exception for mistakes that a user can mend, and helpers that word it."""

import difflib
from collections.abc import Iterable


class DN2AError(Exception):
    """A problem with the input or the settings. The message is one line and names the cause."""


def some(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def unknown(kind: str, name: str, known: Iterable[str]) -> DN2AError:
    """The error for a name outside a known set, with the likeliest intended one."""
    choices = sorted(known)
    close = difflib.get_close_matches(name, choices, n=1)
    hint = f"did you mean {close[0]!r}? " if close else ""
    return DN2AError(f"unknown {kind} {name!r}; {hint}Choose from: {some(choices, 40)}")
