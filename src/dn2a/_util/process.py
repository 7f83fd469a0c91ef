"""What only the owner of a process may do: handle its signals and set its allocator.

The command and its workers own theirs. Inside someone else's program none of this happens.
"""

import ctypes
import platform
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

from dn2a._util.notices import quiet, verbose

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_owned = ContextVar("owned", default=False)


@contextmanager
def owning_the_process(shows_notices: bool = True) -> Iterator[None]:
    token = _owned.set(True)
    try:
        # What these log reaches the user as our own message, if it matters.
        with (
            verbose() if shows_notices else nullcontext(),
            quiet("huggingface_hub"),
            quiet("tifffile"),
            quiet("imagecodecs"),
        ):
            yield
    finally:
        _owned.reset(token)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C or SIGTERM sets. A second Ctrl-C interrupts at once."""
    requested = threading.Event()

    def handle(number: int, _frame: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if _owned.get() else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield requested
    except RuntimeError as error:
        # When one process dies, the others get both a signal and a broken connection.
        if requested.is_set() and any(word in str(error) for word in ("by peer", "gloo", "NCCL")):
            raise KeyboardInterrupt from None
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Make glibc keep freed blocks.

    It otherwise returns each large tensor to the kernel, and a quarter of a CPU training step goes
    on faulting the same pages in again.
    """
    if not _owned.get() or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_MAX, 65536)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)
        libc.malloc_trim(0)
