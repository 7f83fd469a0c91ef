"""Many images, read in threads: which they are, which cannot be read, and their pixels."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from dn2a._util.arrays import Integers, Mask
from dn2a._util.notices import progress, warn
from dn2a.data.decoding import Content, Pixels, Range, UnreadableError, decode, examine
from dn2a.data.sources import content_of, digest
from dn2a.errors import DN2AError, some

MAX_UNREADABLE_SHARE = 0.1
Result = TypeVar("Result")


@dataclass
class ImageSet:
    """Per image: its source, digest, range if it has more than 8 bits, and why it is unreadable.

    Each pass over the images may add to `problems`.
    """

    sources: NDArray[np.object_]
    digests: Integers
    ranges: NDArray[np.float64]
    problems: NDArray[np.object_]

    @classmethod
    def examine(cls, sources: NDArray[np.object_]) -> Self:
        count = len(sources)
        blank = np.zeros(count, np.int64), np.full((count, 2), np.nan), np.full(count, "", object)
        found = cls(sources, *blank)
        remarks: dict[str, list[object]] = {}
        for row, result in found.each(lambda c: (digest(c), *examine(c)), "Reading"):
            found.digests[row], own_range, remark = result
            found.ranges[row] = own_range or np.nan
            if remark:
                remarks.setdefault(remark, []).append(sources[row])
        for remark, images in remarks.items():
            warn(f"Note: {remark} in {some(images, 3)}")
        return found

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, rows: Mask | Integers) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @property
    def readable(self) -> Mask:
        return np.asarray(self.problems == "")

    @property
    def are_files(self) -> bool:
        return all(isinstance(source, str) for source in self.sources)

    @property
    def intensity(self) -> Range | None:
        """The one range that covers all images of more than 8 bits."""
        deep = self.ranges[~np.isnan(self.ranges[:, 0])]
        return (float(deep[:, 0].min()), float(deep[:, 1].max())) if len(deep) else None

    def each(
        self, work: Callable[[Content], Result], title: str, rows: Integers | None = None
    ) -> Iterator[tuple[int, Result]]:
        """`work` on the readable images, or on `rows`: in order, a bounded distance ahead."""

        def attempt(chunk: Integers) -> list[tuple[int, Result]]:
            done = []
            for row in chunk.tolist():
                try:
                    done.append((row, work(content_of(self.sources[row]))))
                except UnreadableError as error:
                    self.problems[row] = str(error)
            return done

        rows = np.flatnonzero(self.readable) if rows is None else rows
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        threads = min(cores or 1, 16)
        size = max(1, min(16, len(rows) // (4 * threads)))
        pending: deque[Future[list[tuple[int, Result]]]] = deque()
        with ThreadPoolExecutor(threads) as pool, progress(title, len(rows)) as advance:
            for start in range(0, len(rows), size):
                pending.append(pool.submit(attempt, rows[start : start + size]))
                while len(pending) >= (2 * threads if start + size < len(rows) else 1):
                    yield from pending.popleft().result()
                    advance(size)

    def decoded(self, side: int, intensity: Range | None) -> Iterator[tuple[int, Pixels]]:
        """The readable images' rows, each with 3 x side x side pixels."""
        return self.each(lambda c: decode(c, side, intensity).transpose(2, 0, 1), "Decoding")

    def pixels(self, side: int, intensity: Range | None) -> Pixels:
        """N x 3 x side x side; an image that does not decode is grey."""
        stack = np.full((len(self), 3, side, side), 128, np.uint8)
        for row, pixels in self.decoded(side, intensity):
            stack[row] = pixels
        return stack

    def check(self, intensity: Range | None, rows: Integers | None = None) -> None:
        """Decode the images, since a sound header may hide a cut-off body."""
        deque(self.each(lambda content: decode(content, 8, intensity), "Checking", rows), maxlen=0)

    def report_unreadable(self, limit: float = MAX_UNREADABLE_SHARE) -> None:
        """Name the unreadable images; stop if they are several, and above `limit` as a share."""
        bad = self[~self.readable]
        if not len(bad):
            return
        named = some(map("{} ({})".format, bad.sources, bad.problems), 10)
        share = f"{len(bad):,} of {len(self):,} images are unreadable"
        if len(bad) > limit * len(self) and (len(bad) > 1 or len(self) == 1):
            raise DN2AError(f"{share}, more than {limit:.0%}: {named}")
        warn(f"{share} and left out: {named}")
