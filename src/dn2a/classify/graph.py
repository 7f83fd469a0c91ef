"""The neighbour graph of a whole data set, in memory that grows linearly."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from dn2a._util.arrays import Array, Integers, Mask, library, products, unit
from dn2a._util.processors import side_by_side, threads_for
from dn2a.classify.diffusion import Diffusion
from dn2a.classify.neighbourhoods import Neighbourhood, neighbourhoods
from dn2a.neighbors import Search, centre_domains

IN_DOMAIN_NEIGHBORS = 10
LOCK_WIDTH = 4
NEAR_DUPLICATE = 0.96  # cosine, after centring
_CROSS_WEIGHT = 2
_COMPONENTS = 64
_FEW_COPIES = 0.9  # the share of rows that are none


class Graph:
    """Symmetric weighted edges between images. Near-duplicates share their original's node.

    `features` is a NumPy array or a tensor on the host. Each part is built when first asked for.
    """

    def __init__(self, features: Array, domains: Array, groups: Array) -> None:
        self.z = centre_domains(features, domains)
        self._domains, self._groups = domains, groups

    @cached_property
    def _neighbourhoods(self) -> list[Neighbourhood]:
        return neighbourhoods(self.z)

    @cached_property
    def node(self) -> Integers:
        """For each row, the first row of its domain that it nearly duplicates, or itself."""
        everyone, domains = np.arange(len(self.z)), np.asarray(self._domains)
        first = everyone.copy()

        def look(own: Neighbourhood) -> None:
            for domain in np.unique(domains[own.rows]):
                rows, pool = part = Neighbourhood(*(x[domains[x] == domain] for x in own))
                z, queries = part.taken_from(self.z)
                alike = np.asarray(products(z[queries], z)) > NEAR_DUPLICATE
                alike[np.arange(len(rows)), queries] = True
                first[rows] = pool[alike.argmax(axis=1)]

        side_by_side(look, self._neighbourhoods, threads_for(self.z))
        # No chains: many small steps can lead from one class to another.
        return np.where(first[first] == first, first, everyone)

    def _without_copies(self, kept: Mask) -> list[Neighbourhood]:
        if kept.mean() > _FEW_COPIES:
            return [own.among(kept) for own in self._neighbourhoods if kept[own.rows].any()]
        rows = np.flatnonzero(kept)  # many copies would crowd the pools
        return [Neighbourhood(rows[a], rows[b]) for a, b in neighbourhoods(self.z[rows])]

    @cached_property
    def edges(self) -> csr_array:
        """Each image is joined to its nearest in its domain, and to its double-lock neighbour."""
        count = len(self.z)
        kept = self.node == np.arange(count)
        several = len(np.unique(np.asarray(self._domains))) > 1
        # Filled in place: thousands of small results between large temporaries fragment the heap.
        others = np.zeros((count, IN_DOMAIN_NEIGHBORS + 1), np.int64)
        weights = np.zeros(others.shape, np.float32)

        def look(own: Neighbourhood) -> None:
            (rows, pool), (z, queries) = own, own.taken_from(self.z)
            search = Search(z, self._domains[pool], queries, self._groups[pool])
            inside = search.inside(IN_DOMAIN_NEIGHBORS)
            others[rows, : inside.indices.shape[1]] = pool[np.asarray(inside.indices)]
            weights[rows, : inside.indices.shape[1]] = inside.similarity.clip(min=0) ** 3
            if several:
                cross, found = search.double_lock(LOCK_WIDTH, inside)
                similarity = (z[queries] * z[cross]).sum(1).clip(min=0)
                others[rows, -1] = pool[np.asarray(cross)]
                weights[rows, -1] = _CROSS_WEIGHT * found * similarity**3

        side_by_side(look, self._without_copies(kept), threads_for(self.z))
        real = weights > 0
        one_way = csr_array((weights[real], (real.nonzero()[0], others[real])), (count, count))
        return one_way + one_way.T

    @cached_property
    def places(self) -> Array:
        """Each image's main components, diffused: alike for images that the graph joins closely."""
        diffused = self.diffusion()(condensed(self.z, _COMPONENTS), keep=0.9, steps=30)
        return centre_domains(diffused[self.node], 0 * self._domains)

    @cached_property
    def coordinates(self) -> Array:
        """Unit vectors of each image's own main components and its place, for quick fits."""
        parts = [condensed(self.z, 2 * _COMPONENTS), self.places]
        return unit(library(self.z).concatenate(parts, 1))

    def diffusion(self, usable: Mask | None = None) -> Diffusion:
        """Along the edges among the usable images, by default all."""
        order = np.concatenate([own.rows for own in self._neighbourhoods])
        return Diffusion(self.edges, order, usable)


def principal_axes(z: Array, size: int) -> Array:
    """The first `size` of centred rows, as columns."""
    variances, axes = library(z).linalg.eigh(z.T @ z / len(z))
    # Whitened halfway, so that a few strong directions do not choose all the neighbours.
    return (axes / variances.clip(min=1e-8) ** 0.25)[:, -size:]


def condensed(z: Array, size: int) -> Array:
    """Unit vectors of the first `size` principal components of centred rows."""
    return unit(z @ principal_axes(z, size))
