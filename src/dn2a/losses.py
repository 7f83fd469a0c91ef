"""InfoNCE (equation 2) and the DN²A loss (equation 8), in float32 whatever the autocast."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from dn2a.neighbors import dual_neighbors


def _logits(queries: Tensor, keys: Tensor, temperature: float) -> Tensor:
    with torch.autocast("cuda" if queries.is_cuda else "cpu", enabled=False):
        return normalize(queries.float(), dim=1) @ normalize(keys.float(), dim=1).T / temperature


def simclr_loss(z1: Tensor, z2: Tensor, temperature: float, domains: Tensor | None = None) -> Tensor:
    """Each of the 2B embeddings picks its other view among the rest.

    Args:
        z1, z2: B x D, two views of the same images.
        domains: B integers. If given, negatives come from the image's own domain only.
    """
    z = torch.cat([z1, z2])
    rows = torch.arange(len(z), device=z.device)
    barred = rows[:, None] == rows
    if domains is not None:
        barred = barred | (domains[:, None] != domains).repeat(2, 2)
    logits = _logits(z, z, temperature).masked_fill(barred, -torch.inf)
    return cross_entropy(logits, rows.roll(len(z1)))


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

    def forward(self, z1: Tensor, z2: Tensor, domains: Tensor, weight: Tensor | float = 1.0) -> Tensor:
        """The scalar loss of two views' B x D embeddings and B domains. `weight` is λ."""
        return self.terms(z1, z2, domains).total(weight)

    def terms(self, z1: Tensor, z2: Tensor, domains: Tensor) -> Terms:
        if z1.shape != z2.shape:
            raise ValueError(f"the views' embeddings differ in shape: {z1.shape} and {z2.shape}")
        domains = domains.to(z1.device)
        both_ways = self._neighbor_terms(z1, z2, domains) + self._neighbor_terms(z2, z1, domains)
        cross, cycle, found = (both_ways / (2 * len(z1))).unbind()
        own = domains if self.same_domain_negatives else None
        return Terms(simclr_loss(z1, z2, self.temperature, own), cross, cycle, found.detach())

    def _neighbor_terms(self, searched: Tensor, other: Tensor, domains: Tensor) -> Tensor:
        """Sums over the found rows: the cross term, the cycle term, and their number."""
        cross, cycle, found = dual_neighbors(
            searched, domains, self.k, centre=self.centre, top=self.top
        )
        rows = torch.arange(len(searched), device=searched.device)
        logits = _logits(searched.detach(), other, self.temperature)
        sums = []
        for neighbor in (cross, cycle):
            scores = logits[neighbor]
            if self.same_domain_negatives:
                scores = scores.masked_fill(domains[:, None] != domains, -torch.inf)
            if self.mask_neighbor:
                scores = scores.masked_fill((neighbor[:, None] == rows) & found[:, None], -torch.inf)
            sums.append((cross_entropy(scores, rows, reduction="none") * found).sum())
        return torch.stack([*sums, found.float().sum()])
