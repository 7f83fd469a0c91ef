"""Notices go to the logger `dn2a`. Within `verbose`, they and progress bars reach the terminal."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_logger = logging.getLogger("dn2a")
_console: ContextVar[Any] = ContextVar("console", default=None)
_is_silenced = ContextVar("is_silenced", default=False)
Listener = Callable[[str, int, int], None]  # a task's title, what is done, and its total
_listener: ContextVar[Listener] = ContextVar("listener", default=lambda title, done, total: None)


def printable(text: object) -> str:
    """Escape what a terminal would obey or could not encode, as in a file's name."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], str(text))


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def is_verbose() -> bool:
    return _console.get() is not None


@contextmanager
def verbose() -> Iterator[None]:
    """Within this block, show notices and progress bars on standard error, as the command does."""
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    token = _console.set(console)
    try:
        yield
    finally:
        _console.reset(token)


def notice(message: str, level: int = logging.INFO) -> None:
    """Tell the user something, once however many processes run."""
    if is_first_process() and not _is_silenced.get():
        if console := _console.get():
            console.print(printable(message))
        else:
            _logger.log(level, printable(message))


def warn(message: str) -> None:
    """A notice of something that may make a result other than the user expects."""
    notice(message, logging.WARNING)


@contextmanager
def silenced() -> Iterator[None]:
    """Drop our own notices, for work that repeats what has given them already."""
    token = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(token)


@contextmanager
def quiet(library: str) -> Iterator[None]:
    """Hold back another library's log for a while."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def duration(seconds: float) -> str:
    """A span of time in the largest unit that reads well."""
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Within this block, `listener` hears of all progress too."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left; yields the function that advances it."""
    listener = _listener.get()

    def advance(amount: int) -> None:
        nonlocal done
        done = min(done + amount, total)
        advance_bar(amount)
        listener(title, done, total)

    with _bar(title, total, done) as advance_bar:
        listener(title, done, total)
        yield advance


@contextmanager
def _bar(title: str, total: int, done: int) -> Iterator[Callable[[int], None]]:
    console = _console.get()
    if not (console and is_first_process() and (console.is_terminal or console.is_jupyter)):
        yield lambda amount: None
        return
    from rich import progress as bars

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=120,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(title, total=total, completed=done)
        yield lambda amount: bar.advance(task, amount)
