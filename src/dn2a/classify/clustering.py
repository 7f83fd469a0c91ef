"""Spherical k-means, on tensors or NumPy arrays."""

from dn2a._util.arrays import Array, library, random_rows, row_numbers, sums_by, unit
from dn2a.neighbors import nearest


def kmeans(z: Array, count: int, steps: int = 10, seed: int = 0) -> tuple[Array, Array]:
    """Up to `count` unit centres for unit rows, and each row's centre."""
    centres, join = random_rows(z, count, seed), library(z).concatenate
    for _ in range(steps):
        # The small share of the old centre keeps an emptied cluster where it was.
        owners = join([row_numbers(centres), nearest(z, centres).indices[:, 0]])
        centres = unit(sums_by(owners, join([1e-6 * centres, z]), len(centres)))
    return centres, nearest(z, centres).indices[:, 0]


def cluster_temperatures(z: Array, centres: Array, assigned: Array) -> Array:
    """Prototypical contrastive learning's, of tensors: mean distance / ln(size + 10)."""
    sizes = assigned.bincount(minlength=len(centres))
    distances = sums_by(assigned, (z - centres[assigned]).norm(dim=1, keepdim=True), len(centres))
    return (distances[:, 0] / sizes.clamp(min=1) / (sizes + 10).log()).clamp(min=1e-3)
