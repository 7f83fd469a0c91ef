"""The neighbour graph of a whole data set, in memory that grows linearly."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dn2a.clustering import kmeans, nearest_centre
from dn2a.neighbors import Search, centre_domains

IN_DOMAIN_NEIGHBORS = 10
LOCK_WIDTH = 4
NEAR_DUPLICATE = 0.96  # cosine, after centring
_CROSS_WEIGHT = 2
_EXACT_UP_TO = 12_000
_BLOCK = 512
_POOL = 3072


def _neighbourhoods(z: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Pools of rows, each with the places in it of the queries that it serves.

    A small set is one pool. In a large one, the rows of a k-means cell are searched among the rows
    nearest to that cell, which is approximate.
    """
    everyone = torch.arange(len(z))
    if len(z) <= _EXACT_UP_TO:
        yield from ((everyone, block) for block in everyone.split(_BLOCK))
        return
    cell_count = 2 * len(z) // _BLOCK
    sample = torch.randperm(len(z), generator=torch.Generator().manual_seed(0))[: 64 * cell_count]
    cells = nearest_centre(z, kmeans(z[sample], cell_count, steps=6)[0])
    members = cells.argsort(stable=True).split(cells.bincount().tolist())
    blocks = [block for cell in members for block in cell.split(_BLOCK) if len(block)]
    for start in range(0, len(blocks), 32):
        some = blocks[start : start + 32]
        closeness = torch.stack([z[block].mean(dim=0) for block in some]) @ z.T
        for block, scores in zip(some, closeness, strict=True):
            scores[block] = torch.inf
            pool = scores.topk(min(_POOL, len(z)), sorted=False).indices.sort().values
            yield pool, torch.searchsorted(pool, block)


def _rows(z: Tensor, pool: Tensor) -> Tensor:
    return z if len(pool) == len(z) else z[pool]


def originals(z: Tensor, domains: Tensor) -> Tensor:
    """For each row, the first row of its domain that it nearly duplicates, or itself."""
    everyone = torch.arange(len(z))
    first = everyone.clone()
    for pool, queries in _neighbourhoods(z):
        rows = pool[queries]
        similarity = z[rows] @ _rows(z, pool).T
        similarity[torch.arange(len(rows)), queries] = 0
        suspects = similarity.amax(dim=1) > NEAR_DUPLICATE
        rows = rows[suspects]
        alike = (similarity[suspects] > NEAR_DUPLICATE) & (domains[rows, None] == domains[pool])
        first[rows] = torch.where(alike, pool, rows[:, None]).amin(dim=1).minimum(rows)
    # No chains: many small steps can lead from one class to another.
    return torch.where(first[first] == first, first, everyone)


@dataclass(frozen=True)
class Graph:
    """Symmetric weighted edges between images. Near-duplicates share their original's node."""

    z: Tensor  # unit features, centred per domain
    node: Tensor
    ends: Tensor  # 2 x E, sorted
    weights: Tensor

    @classmethod
    def of(cls, features: Tensor, domains: Tensor, groups: Tensor) -> "Graph":
        """Join each image to its nearest in its domain, and to its double-lock neighbour."""
        z = centre_domains(features, domains)
        node = originals(z, domains)
        kept = node.unique()
        kept_z, several = _rows(z, kept), len(domains.unique()) > 1
        # Filled in place: thousands of small results between large temporaries fragment the heap.
        others = torch.zeros(len(kept), IN_DOMAIN_NEIGHBORS + 1, dtype=torch.long)
        weights = torch.zeros(others.shape)
        for pool, queries in _neighbourhoods(kept_z):
            rows, pool_rows, pool_z = pool[queries], kept[pool], _rows(kept_z, pool)
            search = Search(pool_z, domains[pool_rows], queries, groups[pool_rows])
            inside = search.inside(IN_DOMAIN_NEIGHBORS)
            others[rows, : inside.indices.shape[1]] = pool_rows[inside.indices]
            weights[rows, : inside.indices.shape[1]] = inside.similarity.clamp(min=0) ** 3
            if several:
                cross, found = search.double_lock(LOCK_WIDTH, inside)
                similarity = (pool_z[queries] * pool_z[cross]).sum(dim=1).clamp(min=0)
                others[rows, -1] = pool_rows[cross]
                weights[rows, -1] = _CROSS_WEIGHT * found * similarity**3
        real = weights > 0
        ends = torch.stack([kept[:, None].expand_as(others)[real], others[real]])
        both_ways = torch.sparse_coo_tensor(
            torch.cat([ends, ends.flip(0)], dim=1),
            weights[real].repeat(2),
            (len(z), len(z)),
            check_invariants=False,
        ).coalesce()
        return cls(z, node, both_ways.indices(), both_ways.values())

    def adjacency(self, usable: Tensor) -> Tensor:
        """The sparse matrix of the edges among usable images, normalised by degree."""
        kept = usable[self.ends].all(dim=0)
        (starts, stops), weights = self.ends[:, kept], self.weights[kept]
        scale = torch.zeros(len(self.z)).index_add_(0, starts, weights).rsqrt()
        offsets = torch.searchsorted(starts, torch.arange(len(self.z) + 1))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "in beta"
            return torch.sparse_csr_tensor(
                offsets, stops, weights * scale[starts] * scale[stops], (len(self.z),) * 2
            )


def diffuse(adjacency: Tensor, seeds: Tensor, keep: float, steps: int) -> Tensor:
    """Repeat: take the share `keep` from the neighbours and the rest from the seeds."""
    values = seeds
    for _ in range(steps):
        values = torch.addmm(seeds, adjacency, values, beta=1 - keep, alpha=keep)
    return values


def condensed(features: Tensor, domains: Tensor, size: int) -> Tensor:
    """Unit vectors of the first `size` principal components, after centring each domain."""
    z = centre_domains(features, domains)
    variances, axes = torch.linalg.eigh(z.T @ z / len(z))
    # Whitened halfway, so that a few strong directions do not choose all the neighbours.
    return normalize(z @ (axes / variances.clamp(min=1e-8) ** 0.25)[:, -size:], dim=1)


def places(z: Tensor, domains: Tensor, groups: Tensor) -> Tensor:
    """Unit vectors as long as those of `z`, alike for images that their graph joins closely.

    One neighbour is often wrong; the many paths between two neighbourhoods seldom all are.
    """
    graph = Graph.of(z, domains, groups)
    adjacency = graph.adjacency(torch.ones(len(z), dtype=torch.bool))
    return centre_domains(diffuse(adjacency, graph.z, keep=0.9, steps=30)[graph.node], domains)
