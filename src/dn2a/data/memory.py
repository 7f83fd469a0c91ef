"""Budgets that keep threads from holding many large images at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from dn2a.data.unreadable import UnreadableError, explained

Claim = Callable[[int], None]  # waits until so many bytes may be used
STRIP_PIXELS = 2**21  # conversions work on this many at a time


class Budget:
    """Bytes that threads share. Work that needs more than all of them runs alone."""

    def __init__(self, total: int) -> None:
        self.total, self._used, self._changed = total, 0, threading.Condition()

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        size = min(max(size, 1), self.total)
        with self._changed:
            self._changed.wait_for(lambda: self._used + size <= self.total)
            self._used += size
        try:
            yield
        finally:
            with self._changed:
                self._used -= size
                self._changed.notify_all()


# A thread takes from these in this order, and once from each, so that none waits for ever.
FOR_FILES, FOR_PIXELS = Budget(2**29), Budget(3 * 2**29)


@contextmanager
def decoding_one_image() -> Iterator[Claim]:
    """Yield the function to call once the header tells the size. Its first call counts."""
    claimed = 0
    with ExitStack() as held:

        def claim(size: int) -> None:
            nonlocal claimed
            if not claimed:
                held.enter_context(FOR_PIXELS.holding(size))
                claimed = size

        try:
            with explained():
                yield claim
        except UnreadableError:
            # Some codecs fail without saying why. The file is to blame only if there was room.
            np.empty(claimed, np.uint8)
            raise


def strips(height: int, width: int) -> list[slice]:
    rows = max(1, STRIP_PIXELS // width)
    return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]
