"""Many images, read in threads: which they are, which cannot be read, and their pixels."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from dn2a._util.arrays import Integers, Mask
from dn2a._util.notices import progress, warn
from dn2a._util.pixel_rules import DEFAULT_RULES, PixelRules
from dn2a._util.processors import core_count
from dn2a.data.decoding import Pixels, decode, examine
from dn2a.data.intensity import EXTENT, rules_for
from dn2a.data.memory import FOR_FILES
from dn2a.data.samples import Content
from dn2a.data.sources import content_of, digest, file_size
from dn2a.data.unreadable import INSTALL, UnreadableError
from dn2a.errors import DN2AError, some

MAX_UNREADABLE_SHARE = 0.1
Result = TypeVar("Result")


@dataclass
class ImageSet:
    """Per image: its source, digest, extent if it is deep, and why it is unreadable.

    Each pass over the images may add to `problems`.
    """

    sources: NDArray[np.object_]
    digests: Integers
    extents: NDArray[np.void]
    problems: NDArray[np.object_]

    @classmethod
    def examine(cls, sources: NDArray[np.object_], rules: PixelRules = DEFAULT_RULES) -> Self:
        count = len(sources)
        blank = (
            np.zeros(count, np.int64),
            np.full(count, np.nan, EXTENT),
            np.full(count, "", object),
        )
        found = cls(sources, *blank)
        remarks: dict[str, list[object]] = {}
        for row, result in found.each(lambda c: (digest(c), *examine(c, rules)), "Reading"):
            found.digests[row], extent, remark = result
            if extent:
                found.extents[row] = extent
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
    def pixel_rules(self) -> PixelRules:
        """The rules that suit these images as a data set."""
        return rules_for(self.extents[self.readable])

    @property
    def span(self) -> tuple[float, float] | None:
        """The lowest and highest value in the images of more than 8 bits."""
        low, high = self.extents["low"], self.extents["high"]
        return None if np.isnan(low).all() else (float(np.nanmin(low)), float(np.nanmax(high)))

    def each(
        self, work: Callable[[Content], Result], title: str, rows: Integers | None = None
    ) -> Iterator[tuple[int, Result]]:
        """`work` on the readable images, or on `rows`: in order, a bounded distance ahead."""

        def one(row: int) -> Result:
            source = self.sources[row]
            for size in (file_size(source), FOR_FILES.total):  # the second time, alone
                with suppress(MemoryError), FOR_FILES.holding(size):
                    return work(content_of(source))
            raise DN2AError(f"out of memory while reading {source}; free some, or scale it down")

        def attempt(chunk: Integers) -> list[tuple[int, Result]]:
            done = []
            for row in chunk.tolist():
                try:
                    done.append((row, one(row)))
                except UnreadableError as error:
                    self.problems[row] = str(error)
            return done

        rows = np.flatnonzero(self.readable) if rows is None else rows
        threads = min(core_count(), 16)
        size = max(1, min(16, len(rows) // (4 * threads)))
        pending: deque[Future[list[tuple[int, Result]]]] = deque()
        with ThreadPoolExecutor(threads) as pool, progress(title, len(rows)) as advance:
            for start in range(0, len(rows), size):
                pending.append(pool.submit(attempt, rows[start : start + size]))
                while len(pending) >= (2 * threads if start + size < len(rows) else 1):
                    yield from pending.popleft().result()
                    advance(size)

    def decoded(self, side: int, rules: PixelRules) -> Iterator[tuple[int, Pixels]]:
        """The readable images' rows, each with 3 x side x side pixels."""
        return self.each(lambda c: decode(c, side, rules).transpose(2, 0, 1), "Decoding")

    def pixels(self, side: int, rules: PixelRules = DEFAULT_RULES) -> Pixels:
        """N x 3 x side x side; an image that does not decode is grey."""
        stack = np.full((len(self), 3, side, side), 128, np.uint8)
        for row, pixels in self.decoded(side, rules):
            stack[row] = pixels
        return stack

    def check(self, rules: PixelRules, rows: Integers | None = None) -> None:
        """Decode the images, since a sound header may hide a cut-off body."""
        deque(self.each(lambda content: decode(content, 8, rules), "Checking", rows), maxlen=0)

    def report_unreadable(self, limit: float = MAX_UNREADABLE_SHARE) -> None:
        """Name the unreadable images; stop if they are several, and above `limit` as a share."""
        bad = self[~self.readable]
        if not len(bad):
            return
        named = some(map("{} ({})".format, bad.sources, bad.problems), 10)
        if remedies := sorted({why for why in bad.problems if INSTALL in why and why not in named}):
            named += f"; {some(remedies)}"
        share = f"{len(bad):,} of {len(self):,} images are unreadable"
        if len(bad) > limit * len(self) and (len(bad) > 1 or len(self) == 1):
            raise DN2AError(f"{share}, more than {limit:.0%}: {named}")
        warn(f"{share} and left out: {named}")
