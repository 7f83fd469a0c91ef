"""Dual nearest neighbours: equations 4 to 7 of the paper.

Shapes never depend on the values, nothing is read back to the host, and no gradient flows.
Training, label propagation and the diagnostics all search through `Search`.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize


class Neighbors(NamedTuple):
    """Per row: two row indices, and whether they count. A row not found points at itself."""

    cross: Tensor
    cycle: Tensor
    found: Tensor


class Ranked(NamedTuple):
    """Up to k rows per query, nearest first. Places beyond a small pool have similarity -inf."""

    similarity: Tensor
    indices: Tensor

    @property
    def valid(self) -> Tensor:
        return self.similarity > -torch.inf

    def places(self, start: int, stop: int) -> "Ranked":
        return Ranked(self.similarity[:, start:stop], self.indices[:, start:stop])

    def also_in(self, other: "Ranked") -> Tensor:
        """Which places hold a row that `other` lists too."""
        same = (self.indices[:, :, None] == other.indices[:, None, :]) & other.valid[:, None, :]
        return same.any(dim=2) & self.valid


def centre_domains(z: Tensor, domains: Tensor) -> Tensor:
    """Unit-length rows with each domain's mean removed. A lone row loses the overall mean."""
    z = normalize(z.float(), dim=1)
    # Ranks number the domains without asking the host how many there are.
    slots = torch.searchsorted(domains.sort().values, domains.contiguous())
    counts = torch.zeros_like(z[:, :1]).index_add_(0, slots, torch.ones_like(z[:, :1]))[slots]
    means = torch.zeros_like(z).index_add_(0, slots, z)[slots].div_(counts)
    return normalize(z.sub_(torch.where(counts > 1, means, z.mean(dim=0))), dim=1)


class Search:
    """Searches all N unit-length rows of `z` on behalf of some of them.

    Args:
        z: N x D, float32.
        domains: N integers.
        rows: the queries, all rows by default. Memory is N times their number.
        groups: N integers; rows of one group never find each other.
    """

    def __init__(
        self, z: Tensor, domains: Tensor, rows: Tensor | None = None, groups: Tensor | None = None
    ) -> None:
        everyone = torch.arange(len(z), device=z.device)
        groups = everyone if groups is None else groups
        self.z = z
        self.rows = everyone if rows is None else rows
        mates = groups[self.rows, None] == groups
        same_domain = domains[self.rows, None] == domains
        self._not_inside = ~same_domain | mates
        self._not_outside = same_domain | mates
        self._own = self._similarity(self.rows)

    def _similarity(self, rows: Tensor) -> Tensor:
        with torch.autocast("cuda" if self.z.is_cuda else "cpu", enabled=False):
            return self.z[rows] @ self.z.T

    def _nearest(self, to: Tensor | None, barred: Tensor, k: int) -> Ranked:
        if to is None:
            similarity = self._own.masked_fill(barred, -torch.inf)
        else:
            similarity = self._similarity(to).masked_fill_(barred, -torch.inf)
        return Ranked(*similarity.topk(min(k, len(self.z)), dim=1))

    def inside(self, k: int, to: Tensor | None = None) -> Ranked:
        """N(., Q_in, k): the other rows of each query's domain nearest to it, or to rows `to`."""
        return self._nearest(to, self._not_inside, k)

    def outside(self, k: int, to: Tensor | None = None) -> Ranked:
        """N(., Q_cr, k): the same among the rows of all other domains."""
        return self._nearest(to, self._not_outside, k)

    def double_lock(
        self, k: int, inside: Ranked | None = None, top: int = 1
    ) -> tuple[Tensor, Tensor]:
        """The cross-domain double-lock neighbour of each query, and whether it has one.

        `inside` spares a search that the caller has already made.
        """
        mate = (self.inside(1) if inside is None else inside).places(0, 1)
        across = self.outside(k + 1)

        first = across.places(0, k)  # equation 5
        in_first = first.also_in(self.outside(k, to=mate.indices[:, 0]))

        nearest = across.indices[:, :1]  # equation 6
        second = across.places(1, k + 1)
        without_nearest = self._not_outside.scatter(1, nearest, True)
        in_second = second.also_in(self._nearest(nearest[:, 0], without_nearest, k))

        in_second = in_second & ~in_first.any(dim=1, keepdim=True)  # equation 7
        locked = torch.cat([in_first, in_second], dim=1) & mate.valid
        return _pick(torch.cat([first.indices, second.indices], dim=1), locked, top), locked.any(
            dim=1
        )

    def compared(self, k: int) -> list[tuple[Tensor, Tensor]]:
        """Figure 5a's three searches, each an index and a flag: in-domain, plain, double lock."""
        inside = self.inside(1)
        plain = [(ranked.indices[:, 0], ranked.valid[:, 0]) for ranked in (inside, self.outside(1))]
        return [*plain, self.double_lock(k, inside)]


def _pick(index: Tensor, allowed: Tensor, top: int) -> Tensor:
    """Per row, one of the first `top` allowed places, at random if there is a choice."""
    score = (allowed & (allowed.cumsum(dim=1) <= top)).float()
    if top > 1:
        score = score * (1 + torch.rand_like(score))
    return index.gather(1, score.argmax(dim=1, keepdim=True))[:, 0]


def batch_search(z: Tensor, domains: Tensor, centre: bool) -> Search:
    """A search for all rows of a batch's embeddings, as they come from the network."""
    z = z.detach().float()
    return Search(centre_domains(z, domains) if centre else normalize(z, dim=1), domains)


def dual_neighbors(
    z: Tensor, domains: Tensor, k: int = 1, *, centre: bool = False, top: int = 1
) -> Neighbors:
    """Find each row's cross-domain double-lock neighbour and in-domain cycle neighbour.

    Args:
        z: N x D embeddings, compared by cosine.
        domains: N integers.
        k: the lock's width. A wider lock finds more rows and is less precise.
        centre: subtract each domain's mean before searching.
        top: draw each neighbour from this many top-ranked ones (Table 7).
    """
    if z.ndim != 2 or domains.shape != z.shape[:1]:
        raise ValueError(f"need N x D embeddings and N domains, not {z.shape} and {domains.shape}")
    if k < 1 or top < 1:
        raise ValueError("k and top must be at least 1")
    search = batch_search(z, domains.to(z.device), centre)
    cross, found = search.double_lock(k, top=top)
    back = search.inside(top, to=cross)
    cycle = _pick(back.indices, back.valid, top)
    return Neighbors(cross.where(found, search.rows), cycle.where(found, search.rows), found)
