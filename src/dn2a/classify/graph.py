"""The neighbour graph of a whole data set, in memory that grows linearly."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from dn2a._util.arrays import (
    Array,
    Integers,
    Mask,
    blend_product,
    library,
    products,
    random_rows,
    unit,
)
from dn2a.classify.clustering import kmeans
from dn2a.neighbors import Search, centre_domains, nearest

IN_DOMAIN_NEIGHBORS = 10
LOCK_WIDTH = 4
NEAR_DUPLICATE = 0.96  # cosine, after centring
_CROSS_WEIGHT = 2
_COMPONENTS = 64
_EXACT_UP_TO = 12_000
_BLOCK = 512
_POOL = 3072


def _blocks(rows: Integers) -> list[Integers]:
    return [rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK)]


def _neighbourhoods(z: Array) -> Iterator[tuple[Integers, Array, Integers]]:
    """Pools of rows, each with its embeddings and the places in it of the queries that it serves.

    A small set is one pool. In a large one, the rows of a k-means cell are searched among the rows
    nearest to that cell, which is approximate.
    """
    everyone = np.arange(len(z))
    if len(z) <= _EXACT_UP_TO:
        yield from ((everyone, z, block) for block in _blocks(everyone))
        return
    cell_count = 2 * len(z) // _BLOCK
    centres, _ = kmeans(random_rows(z, 64 * cell_count, seed=0), cell_count, steps=6)
    cells = np.asarray(nearest(z, centres).indices[:, 0])
    members = np.split(cells.argsort(stable=True), np.bincount(cells).cumsum())
    blocks = [block for cell in members for block in _blocks(cell)]
    for start in range(0, len(blocks), 32):
        some = blocks[start : start + 32]
        closeness = products(library(z).stack([z[block].mean(0) for block in some]), z)
        for block, scores in zip(some, np.asarray(closeness), strict=True):
            scores[block] = np.inf
            pool = np.sort(scores.argpartition(-_POOL)[-_POOL:])
            yield pool, z[pool], np.searchsorted(pool, block)


class Graph:
    """Symmetric weighted edges between images. Near-duplicates share their original's node.

    `features` is a NumPy array or a tensor on the host. Each part is built when first asked for.
    """

    def __init__(self, features: Array, domains: Array, groups: Array) -> None:
        self.z = centre_domains(features, domains)
        self._domains, self._groups = domains, groups

    @cached_property
    def node(self) -> Integers:
        """For each row, the first row of its domain that it nearly duplicates, or itself."""
        everyone, domains = np.arange(len(self.z)), np.asarray(self._domains)
        first = everyone.copy()
        for pool, z, queries in _neighbourhoods(self.z):
            rows, alike = pool[queries], np.asarray(products(z[queries], z)) > NEAR_DUPLICATE
            alike &= domains[rows, None] == domains[pool]
            alike[np.arange(len(rows)), queries] = True
            first[rows] = pool[alike.argmax(axis=1)]
        # No chains: many small steps can lead from one class to another.
        return np.where(first[first] == first, first, everyone)

    @cached_property
    def edges(self) -> csr_array:
        """Each image is joined to its nearest in its domain, and to its double-lock neighbour."""
        kept, count = np.unique(self.node), len(self.z)
        several = len(np.unique(np.asarray(self._domains))) > 1
        # Filled in place: thousands of small results between large temporaries fragment the heap.
        others = np.zeros((count, IN_DOMAIN_NEIGHBORS + 1), np.int64)
        weights = np.zeros(others.shape, np.float32)
        for pool, z, queries in _neighbourhoods(self.z if len(kept) == count else self.z[kept]):
            pool, rows = kept[pool], kept[pool[queries]]
            search = Search(z, self._domains[pool], queries, self._groups[pool])
            inside = search.inside(IN_DOMAIN_NEIGHBORS)
            others[rows, : inside.indices.shape[1]] = pool[np.asarray(inside.indices)]
            weights[rows, : inside.indices.shape[1]] = inside.similarity.clip(min=0) ** 3
            if several:
                cross, found = search.double_lock(LOCK_WIDTH, inside)
                similarity = (z[queries] * z[cross]).sum(1).clip(min=0)
                others[rows, -1] = pool[np.asarray(cross)]
                weights[rows, -1] = _CROSS_WEIGHT * found * similarity**3
        real = weights > 0
        one_way = csr_array((weights[real], (real.nonzero()[0], others[real])), (count, count))
        return one_way + one_way.T

    @cached_property
    def places(self) -> Array:
        """Each image's main components, diffused: alike for images that the graph joins closely."""
        diffused = diffuse(self.adjacency(), condensed(self.z, _COMPONENTS), keep=0.9, steps=30)
        return centre_domains(diffused[self.node], 0 * self._domains)

    @cached_property
    def coordinates(self) -> Array:
        """Unit vectors of each image's own main components and its place, for quick fits."""
        parts = [condensed(self.z, 2 * _COMPONENTS), self.places]
        return unit(library(self.z).concatenate(parts, 1))

    def adjacency(self, usable: Mask | None = None) -> csr_array:
        """The edges among the usable images, by default all, normalised by degree."""
        edges = self.edges.copy()
        starts = np.arange(len(self.z)).repeat(np.diff(edges.indptr))
        if usable is not None:
            edges.data *= usable[starts] & usable[edges.indices]
        scale = 1 / np.sqrt((edges @ np.ones(len(self.z), np.float32)).clip(min=1e-30))
        edges.data *= scale[starts]
        edges.data *= scale[edges.indices]
        return edges


def condensed(z: Array, size: int) -> Array:
    """Unit vectors of the first `size` principal components of centred rows."""
    variances, axes = library(z).linalg.eigh(z.T @ z / len(z))
    # Whitened halfway, so that a few strong directions do not choose all the neighbours.
    return unit(z @ (axes / variances.clip(min=1e-8) ** 0.25)[:, -size:])


def diffuse(adjacency: csr_array, seeds: Array, keep: float, steps: int) -> Array:
    """Repeat: take the share `keep` from the neighbours and the rest from the seeds."""
    values = seeds
    for _ in range(steps):
        values = blend_product(adjacency, values, seeds, keep)
    return values
