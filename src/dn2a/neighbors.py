"""The nearest-neighbour search, and on it the dual neighbours: equations 4 to 7 of the paper.

It takes tensors or NumPy arrays. Shapes never depend on the values, and nothing is read back to
the host, so it can run inside a training step.
"""

import math
from typing import NamedTuple

from dn2a._util.arrays import Array, largest, library, products, row_numbers, sums_by, unit

_QUERIES_AT_ONCE, _ROWS_AT_ONCE = 1024, 16384


class Neighbors(NamedTuple):
    """Per row: two row indices, and whether they count. A row not found points at itself."""

    cross: Array
    cycle: Array
    found: Array


class Ranked(NamedTuple):
    """Up to k rows per query, nearest first. Places beyond a small pool have similarity -inf."""

    similarity: Array
    indices: Array

    @classmethod
    def of(cls, similarity: Array, k: int, barred: Array | None) -> "Ranked":
        return cls(*largest(similarity, min(k, similarity.shape[1]), barred))

    @property
    def valid(self) -> Array:
        return self.similarity > -math.inf

    def places(self, start: int, stop: int) -> "Ranked":
        return Ranked(self.similarity[:, start:stop], self.indices[:, start:stop])

    def also_in(self, other: "Ranked") -> Array:
        """Which places hold a row that `other` lists too."""
        same = (self.indices[:, :, None] == other.indices[:, None, :]) & other.valid[:, None, :]
        return same.any(2) & self.valid


def nearest(
    queries: Array, pool: Array, k: int = 1, groups: tuple[Array, Array] | None = None
) -> Ranked:
    """Equation 4: each query's `k` nearest rows of the pool, all of unit length.

    `groups` numbers the queries and the pool's rows; no query finds a row of its own group.
    """
    parts = []
    for start in range(0, max(len(queries), 1), _QUERIES_AT_ONCE):
        block = slice(start, start + _QUERIES_AT_ONCE)
        barred = None if groups is None else groups[0][block, None] == groups[1]
        parts.append(Ranked.of(products(queries[block], pool), k, barred))
    return Ranked(*(library(pool).concatenate([part[n] for part in parts]) for n in (0, 1)))


def centre_domains(z: Array, domains: Array) -> Array:
    """Unit-length rows with each domain's mean removed. A lone row loses the overall mean."""
    xp, z = library(z), unit(z)
    if len(z) > _ROWS_AT_ONCE:
        names, slots = xp.unique(domains, return_inverse=True)
    else:  # ranks number a batch's domains without asking the host how many there are
        names, slots = domains, xp.searchsorted(domains[domains.argsort()], domains.ravel())
    counts = sums_by(slots, xp.ones_like(z[:, :1]), len(names))
    means = xp.where(counts > 1, sums_by(slots, z, len(names)) / counts.clip(min=1), z.mean(0))
    for start in range(0, len(z), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        z[rows] = unit(z[rows] - means[slots[rows]])
    return z


class Search:
    """Searches all N unit-length rows of `z`, within and across domains, for some of them.

    Args:
        z: N x D, float32.
        domains: N integers.
        rows: the queries, all rows by default. Memory is N times their number.
        groups: N integers; rows of one group never find each other.
    """

    def __init__(
        self, z: Array, domains: Array, rows: Array | None = None, groups: Array | None = None
    ) -> None:
        self.z, self._xp = z, library(z)
        self.rows = row_numbers(z) if rows is None else rows
        groups = row_numbers(z) if groups is None else groups
        mates = groups[self.rows, None] == groups
        same_domain = domains[self.rows, None] == domains
        self._not_inside = ~same_domain | mates
        self._not_outside = same_domain | mates
        self._own = products(z[self.rows], z)

    def _nearest(self, to: Array | None, barred: Array, k: int) -> Ranked:
        return Ranked.of(self._own if to is None else products(self.z[to], self.z), k, barred)

    def inside(self, k: int, to: Array | None = None) -> Ranked:
        """N(., Q_in, k): the other rows of each query's domain nearest to it, or to rows `to`."""
        return self._nearest(to, self._not_inside, k)

    def outside(self, k: int, to: Array | None = None) -> Ranked:
        """N(., Q_cr, k): the same among the rows of all other domains."""
        return self._nearest(to, self._not_outside, k)

    def outside_among(self, allowed: Array) -> Ranked:
        """Each query's nearest row of another domain, of those that its row of `allowed` marks."""
        return self._nearest(None, self._not_outside | ~allowed, 1)

    def double_lock(
        self, k: int, inside: Ranked | None = None, top: int = 1
    ) -> tuple[Array, Array]:
        """The cross-domain double-lock neighbour of each query, and whether it has one.

        `inside` spares a search that the caller has already made.
        """
        mate = (self.inside(1) if inside is None else inside).places(0, 1)
        across = self.outside(k + 1)

        first = across.places(0, k)  # equation 5
        in_first = first.also_in(self.outside(k, to=mate.indices[:, 0]))

        closest = across.indices[:, 0]  # equation 6
        second = across.places(1, k + 1)
        without_closest = self._not_outside | (closest[:, None] == row_numbers(self.z))
        in_second = second.also_in(self._nearest(closest, without_closest, k))

        in_second = in_second & ~in_first.any(1)[:, None]  # equation 7
        locked = self._xp.concatenate([in_first, in_second], 1) & mate.valid
        candidates = self._xp.concatenate([first.indices, second.indices], 1)
        return _pick(candidates, locked, top), locked.any(1)

    def compared(self, k: int, top: int = 1) -> dict[str, tuple[Array, Array]]:
        """Figure 5a's three searches, each an index and a flag."""
        inside, outside = self.inside(1), self.outside(1)
        return {
            "in_domain": (inside.indices[:, 0], inside.valid[:, 0]),
            "plain": (outside.indices[:, 0], outside.valid[:, 0]),
            "double_lock": self.double_lock(k, inside, top),
        }

    def with_cycle(self, cross: Array, found: Array, top: int = 1) -> Neighbors:
        """Add the cycle neighbour: the row of the query's domain that is nearest to `cross`."""
        back, where = self.inside(top, to=cross), self._xp.where
        cycle = _pick(back.indices, back.valid, top)
        return Neighbors(where(found, cross, self.rows), where(found, cycle, self.rows), found)


def _pick(index: Array, allowed: Array, top: int) -> Array:
    """Per row, one of the first `top` allowed places, at random if there is a choice."""
    score = 1.0 * (allowed & (allowed.cumsum(1) <= top))
    if top > 1:
        score = score * (1 + library(score).rand_like(score))
    return index[row_numbers(index), score.argmax(1)]


def batch_search(z: Array, domains: Array, centre: bool) -> Search:
    """A search for all rows of a batch's embeddings, as they come from the network."""
    z = z.detach().float()
    return Search(centre_domains(z, domains) if centre else unit(z), domains)


def dual_neighbors(
    z: Array, domains: Array, k: int = 1, *, centre: bool = False, top: int = 1
) -> Neighbors:
    """Find each row's cross-domain double-lock neighbour and in-domain cycle neighbour.

    Args:
        z: an N x D tensor of embeddings, compared by cosine. No gradient flows.
        domains: a tensor of N integers.
        k: the lock's width. A wider lock finds more rows and is less precise.
        centre: subtract each domain's mean before searching.
        top: draw each neighbour from this many top-ranked ones (Table 7).
    """
    if z.ndim != 2 or domains.shape != z.shape[:1]:
        raise ValueError(f"need N x D embeddings and N domains, not {z.shape} and {domains.shape}")
    if k < 1 or top < 1:
        raise ValueError("k and top must be at least 1")
    search = batch_search(z, domains.to(z.device), centre)
    return search.with_cycle(*search.double_lock(k, top=top), top)
