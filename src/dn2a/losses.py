"""InfoNCE (equation 2), equation 8 and the graph term, in float32 whatever the autocast."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from dn2a._util.arrays import products, unit
from dn2a.neighbors import Neighbors, dual_neighbors

Selector = Callable[[Tensor], Neighbors]
_PLACE_TEMPERATURE = 0.1
_NEVER = -1e9  # a logit; finite, as it is multiplied by a target of zero


def cosine_logits(queries: Tensor, keys: Tensor, temperature: float) -> Tensor:
    return products(unit(queries.float()), unit(keys.float())) / temperature


def info_nce(
    queries: Tensor,
    keys: Tensor,
    negatives: Tensor,
    temperature: float,
    barred: Tensor | None = None,
) -> Tensor:
    """Per row, the cross-entropy of picking its key among it and the negatives not `barred`."""
    own = torch.cosine_similarity(queries.float(), keys.float())[:, None] / temperature
    others = cosine_logits(queries, negatives, temperature)
    if barred is not None:
        others = others.masked_fill(barred, -torch.inf)
    return -torch.cat([own, others], dim=1).log_softmax(dim=1)[:, 0]


def simclr_loss(z1: Tensor, z2: Tensor, temperature: float, barred: Tensor | None = None) -> Tensor:
    """Each of the 2B embeddings picks its other view among the rest.

    Args:
        z1, z2: B x D, two views of the same images.
        barred: B x B; the other images that are no negatives of each image.
    """
    z = torch.cat([z1, z2])
    rows = torch.arange(len(z), device=z.device)
    masked = rows[:, None] == rows
    if barred is not None:
        masked = masked | barred.repeat(2, 2)
    logits = cosine_logits(z, z, temperature).masked_fill(masked, -torch.inf)
    return cross_entropy(logits, rows.roll(len(z1)))


def graph_loss(features: Tensor, places: Tensor, domains: Tensor, temperature: float) -> Tensor:
    """Each view picks the other images of the batch that lie near its image in the graph.

    Half its target goes to its own domain and half to the others, however far those are.

    Args:
        features: 2B x W, first views first.
        places: B x D, from `graph_places.places`.
    """
    rows = torch.arange(len(places), device=places.device)
    itself, same_domain = rows[:, None] == rows, domains[:, None] == domains
    closeness = cosine_logits(places, places, _PLACE_TEMPERATURE)
    inside, outside = (
        closeness.masked_fill(~pool, _NEVER).softmax(dim=1) * pool
        for pool in (same_domain & ~itself, ~same_domain)
    )
    targets = normalize((inside + outside).repeat(2, 2), p=1)
    centred = features - features.mean(dim=0)
    logits = cosine_logits(centred, centred, temperature)
    return cross_entropy(logits.masked_fill(itself.repeat(2, 2), _NEVER), targets)


class Terms(NamedTuple):
    """The three terms of equation 8 before λ, and the share of rows with a neighbour."""

    simclr: Tensor
    cross: Tensor
    cycle: Tensor
    found: Tensor

    def total(self, weight: Tensor | float) -> Tensor:
        return self.simclr + weight * (self.cross + self.cycle)


class DN2ALoss(nn.Module):
    """Equation 8: SimCLR's loss plus λ times the two neighbour terms.

    The defaults are the paper's; the three flags are additions to it.

    Args:
        temperature: τ.
        k, top: as in `dual_neighbors`.
        centre: search with each domain's mean removed.
        same_domain_negatives: contrast an image with its own domain only, so that telling
            domains apart earns nothing.
        mask_neighbor: leave the neighbour's own other view out of the negatives.
    """

    def __init__(
        self,
        temperature: float = 0.07,
        k: int = 1,
        *,
        top: int = 1,
        centre: bool = False,
        same_domain_negatives: bool = False,
        mask_neighbor: bool = False,
    ) -> None:
        super().__init__()
        if temperature <= 0:
            raise ValueError("temperature must be positive")
        self.temperature, self.k, self.top = temperature, k, top
        self.centre = centre
        self.same_domain_negatives = same_domain_negatives
        self.mask_neighbor = mask_neighbor

    def forward(
        self, z1: Tensor, z2: Tensor, domains: Tensor, weight: Tensor | float = 1.0
    ) -> Tensor:
        """The scalar loss of two views' B x D embeddings and B domains. `weight` is λ."""
        return self.terms(z1, z2, domains).total(weight)

    def terms(
        self,
        z1: Tensor,
        z2: Tensor,
        domains: Tensor,
        select: Selector | None = None,
        barred: Tensor | None = None,
    ) -> Terms:
        """The terms apart. `select` replaces the search; `barred` (B x B) removes negatives."""
        if z1.shape != z2.shape:
            raise ValueError(f"the views' embeddings differ in shape: {z1.shape} and {z2.shape}")
        domains, rows = domains.to(z1.device), torch.arange(len(z1), device=z1.device)
        if select is None:
            select = partial(
                dual_neighbors, domains=domains, k=self.k, centre=self.centre, top=self.top
            )
        foreign = (domains[:, None] != domains) & self.same_domain_negatives
        barred = foreign if barred is None else (foreign | barred) & (rows[:, None] != rows)

        sums = self._neighbor_terms(z1, z2, select(z1), barred)
        sums = sums + self._neighbor_terms(z2, z1, select(z2), barred)
        cross, cycle, found = (sums / (2 * len(z1))).unbind()
        return Terms(simclr_loss(z1, z2, self.temperature, barred), cross, cycle, found.detach())

    def _neighbor_terms(
        self, searched: Tensor, other: Tensor, neighbors: Neighbors, barred: Tensor
    ) -> Tensor:
        """Sums over the found rows: the cross term, the cycle term, and their number."""
        rows, found = torch.arange(len(searched), device=searched.device), neighbors.found
        logits = cosine_logits(searched.detach(), other, self.temperature)
        sums = []
        for neighbor in (neighbors.cross, neighbors.cycle):
            own_view = (neighbor[:, None] == rows) & found[:, None] & self.mask_neighbor
            scores = logits[neighbor].masked_fill(barred | own_view, -torch.inf)
            sums.append((cross_entropy(scores, rows, reduction="none") * found).sum())
        return torch.stack([*sums, found.float().sum()])
