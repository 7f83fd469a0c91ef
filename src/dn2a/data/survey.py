"""Passes over many image files, in threads: what they are, and their pixels."""

import hashlib
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from dn2a.console import notice, progress
from dn2a.data.images import Pixels, Range, UnreadableError, decode, examine, read_file
from dn2a.errors import DN2AError, some

MAX_UNREADABLE_SHARE = 0.1
Result = TypeVar("Result")


def for_each_file(
    work: Callable[[bytes], Result], paths: Iterable[str], title: str, total: int
) -> Iterator[Result | UnreadableError]:
    """`work` on each file's content, in order, a bounded distance ahead of the consumer."""

    def attempt(path: str) -> Result | UnreadableError:
        try:
            return work(read_file(path))
        except UnreadableError as error:
            return UnreadableError(str(error))  # without the traceback, which holds the content

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, 16)
    size = max(1, min(16, total // (4 * threads)))
    remaining = iter(paths)
    pending: deque[Future[list[Result | UnreadableError]]] = deque()
    with ThreadPoolExecutor(threads) as pool, progress(title, total) as advance:
        while True:
            while len(pending) < 2 * threads and (chunk := list(itertools.islice(remaining, size))):
                pending.append(pool.submit(lambda chunk: [attempt(p) for p in chunk], chunk))
            if not pending:
                return
            results = pending.popleft().result()
            advance(len(results))
            yield from results


def decode_files(
    paths: Sequence[str] | NDArray[np.object_], side: int, intensity: Range | None, title: str
) -> Iterator[Pixels | UnreadableError]:
    return for_each_file(lambda content: decode(content, side, intensity), paths, title, len(paths))


def digest(content: bytes) -> int:
    """An image's identity: the first 64 bits of its file's SHA-256."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "big", signed=True)


@dataclass
class Survey:
    """Per file: its digest, its range if it has more than 8 bits, and why it cannot be read.

    Later passes that decode the files add to `problems`.
    """

    paths: NDArray[np.object_]
    digests: NDArray[np.int64]
    ranges: NDArray[np.float64]
    problems: NDArray[np.object_]

    @classmethod
    def of(cls, paths: Sequence[str] | NDArray[np.object_]) -> "Survey":
        count = len(paths)
        found = cls(
            np.array(paths, dtype=object),
            np.zeros(count, np.int64),
            np.full((count, 2), np.nan),
            np.full(count, "", dtype=object),
        )
        remarks: dict[str, list[str]] = {}
        results = for_each_file(lambda c: (digest(c), *examine(c)), paths, "Reading", count)
        for row, result in enumerate(results):
            if isinstance(result, UnreadableError):
                found.problems[row] = str(result)
                continue
            found.digests[row], own_range, remark = result
            found.ranges[row] = own_range or np.nan
            if remark:
                remarks.setdefault(remark, []).append(paths[row])
        for remark, files in remarks.items():
            notice(f"Note: {remark} in {some(files, 3)}")
        return found

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.int64]) -> "Survey":
        return Survey(self.paths[rows], self.digests[rows], self.ranges[rows], self.problems[rows])

    @property
    def readable(self) -> NDArray[np.bool_]:
        return np.asarray(self.problems == "")

    @property
    def intensity(self) -> Range | None:
        """The one range that covers all images of more than 8 bits."""
        deep = self.ranges[~np.isnan(self.ranges[:, 0])]
        return (float(deep[:, 0].min()), float(deep[:, 1].max())) if len(deep) else None

    def decoding_problems(self, intensity: Range | None) -> list[str]:
        """Decode each file, since a sound header may hide a cut-off body; blank where it works."""
        decoded = decode_files(self.paths, 8, intensity, "Checking")
        return [str(result) if isinstance(result, UnreadableError) else "" for result in decoded]

    def report_unreadable(self, limit: float = MAX_UNREADABLE_SHARE) -> None:
        """Name the unreadable files; stop if they are several, and above `limit` as a share."""
        bad = ~self.readable
        count, total = int(bad.sum()), len(bad)
        if not count:
            return
        pairs = zip(self.paths[bad], self.problems[bad], strict=True)
        named = some((f"{path} ({problem})" for path, problem in pairs), 10)
        if count > limit * total and (count > 1 or count == total):
            raise DN2AError(
                f"{count:,} of {total:,} files are unreadable, more than {limit:.0%}: {named}"
            )
        notice(f"{count:,} of {total:,} files are unreadable and left out: {named}")
