"""The caches: a SQLite file for packed encoders and files' embeddings, and memory for the rest.

A key is a hash of everything that decides the value, so an entry cannot go stale.
"""

import os
import sqlite3
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import ClassVar

import platformdirs

from dn2a._util.notices import warn
from dn2a.errors import DN2AError

_MEMORY_BYTES = 2**27
_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (key BLOB UNIQUE, used REAL, value BLOB);
CREATE INDEX IF NOT EXISTS by_use ON entries (used);
"""
_USED_BYTES = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count(), pragma_freelist_count(), pragma_page_size()
"""
# Marking a row rewrites it, so an encoder's large ones are marked only now and then.
_MARK_USED = """
UPDATE entries SET used = :now WHERE key = :key AND (length(value) < 1e6 OR used < :now - 600)
"""
_DROP_OLDEST = (
    "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries ORDER BY used LIMIT 64)"
)


def _limit_in_bytes() -> float:
    try:
        return float(os.environ.get("DN2A_CACHE_GB", 2)) * 1e9
    except ValueError as error:
        raise DN2AError("DN2A_CACHE_GB must be a number") from error


class MemoryCache:
    """For images that are in no file, so that nothing of them is written. The oldest go first."""

    _entries: ClassVar[OrderedDict[bytes, bytes]] = OrderedDict()

    def get(self, keys: Iterable[bytes]) -> list[bytes | None]:
        return [self._entries.get(key) if _limit_in_bytes() else None for key in keys]

    def put(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        limit = min(_limit_in_bytes(), _MEMORY_BYTES)
        for key, value in entries:
            self._entries[key] = value
            while len(self._entries) * len(value) > limit:
                self._entries.popitem(last=False)


class Cache:
    """In `DN2A_CACHE_DIR`, shared by processes. What was used longest ago goes first."""

    def __init__(self) -> None:
        folder = os.environ.get("DN2A_CACHE_DIR") or platformdirs.user_cache_dir("dn2a")
        self.path = Path(folder, "embeddings.sqlite")
        self._limit = _limit_in_bytes()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
            database.executescript(_SCHEMA + "BEGIN IMMEDIATE;")
            yield database

    def _give_up(self, error: Exception) -> None:
        warn(f"Going on without the cache {self.path} ({error}); it is safe to delete.")
        self._limit = 0

    def get(self, keys: Iterable[bytes]) -> list[bytes | None]:
        keys, query = list(keys), "SELECT value FROM entries WHERE key = ?"
        if self._limit > 0:
            try:
                with self._transaction() as database:
                    rows = [database.execute(query, (key,)).fetchone() for key in keys]
                    uses = ({"now": time.time(), "key": key} for key in keys)
                    database.executemany(_MARK_USED, uses)
                return [row and row[0] for row in rows]
            except (sqlite3.Error, OSError) as error:
                self._give_up(error)
        return [None] * len(keys)

    def put(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        if self._limit <= 0:
            return
        try:
            with self._transaction() as database:
                rows = ((key, time.time(), value) for key, value in entries)
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)
                while database.execute(_USED_BYTES).fetchone()[0] > self._limit:
                    if not database.execute(_DROP_OLDEST).rowcount:
                        break
        except (sqlite3.Error, OSError) as error:
            self._give_up(error)
