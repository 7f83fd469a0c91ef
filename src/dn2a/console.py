"""Notices and progress. Both go to standard error, so that standard output holds results only."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: object) -> str:
    """Escape what a terminal would obey or could not encode, as in a file's name."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], str(text))


def _is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def notice(message: str) -> None:
    """Tell the user something, once however many processes run."""
    if _is_first_process():
        _console.print(printable(message))


def duration(seconds: float) -> str:
    """A span of time in the largest unit that reads well."""
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left; yields the function that advances it."""
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
        console=_console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=120,
        redirect_stdout=False,
        disable=not (_is_first_process() and (_console.is_terminal or _console.is_jupyter)),
    ) as bar:
        task = bar.add_task(title, total=total, completed=done)
        yield lambda amount: bar.advance(task, amount)
