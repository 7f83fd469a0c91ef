"""Where to look for each row's neighbours, so that the search's time grows linearly."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dn2a._util.arrays import Array, Integers, Mask, library, products, random_rows, unit
from dn2a._util.processors import side_by_side, threads_for
from dn2a.classify.clustering import kmeans
from dn2a.neighbors import nearest

_EXACT_UP_TO = 12_000
_BLOCK = 512
_POOL = 3072
_CANDIDATES = 4  # for each place in a pool
_BRANCHES = 128


class Neighbourhood(NamedTuple):
    """Sorted rows, and the sorted rows among which their neighbours are sought."""

    rows: Integers
    pool: Integers

    def among(self, kept: Mask) -> "Neighbourhood":
        return Neighbourhood(*(own[kept[own]] for own in self))

    def taken_from(self, z: Array) -> tuple[Array, Integers]:
        """The pool's embeddings, and the rows' places in it."""
        own = z if len(self.pool) == len(z) else z[self.pool]
        return own, np.searchsorted(self.pool, self.rows)


def _blocks(rows: Integers) -> list[Integers]:
    return [rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK)]


def _cells(z: Array, rows: Integers) -> Iterator[Integers]:
    """Blocks of similar rows: k-means clusters, of which large ones are divided again."""
    count = min(2 * len(rows) // _BLOCK, _BRANCHES)
    centres, _ = kmeans(z[random_rows(rows, 64 * count, seed=0)], count, steps=6)
    owners = np.concatenate([nearest(z[own], centres).indices[:, 0] for own in _blocks(rows)])
    for cell in np.split(rows[owners.argsort(stable=True)], np.bincount(owners).cumsum()):
        # Copies of one row cannot be divided.
        yield from _cells(z, cell) if 2 * _BLOCK < len(cell) < len(rows) else _blocks(cell)


def neighbourhoods(z: Array) -> list[Neighbourhood]:
    """A small set is one pool. In a large one, a cell's pool is the rows nearest to its mean,
    out of the nearest cells, which is approximate."""
    everyone = np.arange(len(z))
    if len(z) <= _EXACT_UP_TO:
        return [Neighbourhood(block, everyone) for block in _blocks(everyone)]
    cells = list(_cells(z, everyone))
    sizes = np.array([len(cell) for cell in cells])
    means = unit(library(z).stack([z[cell].mean(0) for cell in cells]))

    def around(number: int) -> Neighbourhood:
        cell, mean = cells[number], means[number, None]
        closeness = np.asarray(products(mean, means))[0]
        closeness[number] = np.inf
        order = (-closeness).argsort(stable=True)
        near = order[: np.searchsorted(sizes[order].cumsum(), _CANDIDATES * _POOL) + 1]
        rows = np.concatenate([cells[other] for other in near])
        scores = np.concatenate([products(mean, z[own])[0] for own in _blocks(rows)])
        scores[: len(cell)] = np.inf
        pool = rows[scores.argpartition(-min(_POOL, len(rows)))[-_POOL:]]
        return Neighbourhood(cell, np.sort(pool))

    return side_by_side(around, range(len(cells)), threads_for(z))
