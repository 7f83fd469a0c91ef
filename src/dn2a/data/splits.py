"""Seeded draws of labels and of validation images."""

import math

import numpy as np
from numpy.typing import NDArray

from dn2a.data.dataset import Dataset


def draw_share(data: Dataset, share: float, seed: int) -> NDArray[np.bool_]:
    """Mark ceil(share x n) labelled training images of each domain and class.

    With one seed, a smaller share is a subset of a larger one.
    """
    cells: dict[tuple[str, str], list[int]] = {}
    for row in np.flatnonzero(data.labelled & (data.splits == "train")):
        cells.setdefault((data.domains[row], data.labels[row]), []).append(row)
    random = np.random.default_rng(seed)
    drawn = np.zeros(len(data), dtype=bool)
    for _, rows in sorted(cells.items()):
        rows.sort(key=lambda row: data.paths[row])
        # Rounded first: 0.07 x 100 is just above 7 in binary.
        drawn[random.permutation(rows)[: math.ceil(round(share * len(rows), 9))]] = True
    return drawn
