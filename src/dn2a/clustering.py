"""Spherical k-means."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def nearest_centre(z: Tensor, centres: Tensor) -> Tensor:
    return torch.cat([(block @ centres.T).argmax(dim=1) for block in z.split(8192)])


def kmeans(z: Tensor, count: int, steps: int = 10, seed: int = 0) -> tuple[Tensor, Tensor]:
    """Up to `count` unit centres for unit rows, and each row's centre."""
    first = torch.randperm(len(z), generator=torch.Generator().manual_seed(seed))[:count]
    centres = z[first.to(z.device)]
    for _ in range(steps):
        # The small share of the old centre keeps an emptied cluster where it was.
        centres = normalize((1e-6 * centres).index_add_(0, nearest_centre(z, centres), z), dim=1)
    return centres, nearest_centre(z, centres)


def cluster_temperatures(z: Tensor, centres: Tensor, assigned: Tensor) -> Tensor:
    """Prototypical contrastive learning's: mean distance to the centre / ln(size + 10)."""
    sizes = assigned.bincount(minlength=len(centres))
    distances = z.new_zeros(len(centres)).index_add_(
        0, assigned, (z - centres[assigned]).norm(dim=1)
    )
    return (distances / sizes.clamp(min=1) / (sizes + 10).log()).clamp(min=1e-3)
