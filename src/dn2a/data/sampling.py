"""Seeded draws of labels and of validation images."""

import math

import numpy as np
from numpy.typing import NDArray

from dn2a.data.table import Table, Texts, codes


def draw_share(data: Table, share: float, seed: int) -> NDArray[np.bool_]:
    """Mark ceil(share x n) labelled training images of each domain and class.

    With one seed, a smaller share is a subset of a larger one.
    """
    cells: dict[tuple[str, str], list[int]] = {}
    for row in np.flatnonzero(data.labelled & (data.splits == "train")):
        cells.setdefault((data.domains[row], data.labels[row]), []).append(int(row))
    random = np.random.default_rng(seed)
    drawn = np.zeros(len(data), dtype=bool)
    for _, rows in sorted(cells.items()):
        rows.sort(key=lambda row: data.paths[row])
        # Rounded first: 0.07 x 100 is just above 7 in binary.
        drawn[random.permutation(rows)[: math.ceil(round(share * len(rows), 9))]] = True
    return drawn


def draw_each_class(labels: Texts, count: int, random: np.random.Generator) -> NDArray[np.bool_]:
    """Mark `count` labelled images of each class, or all that it has."""
    order = random.permutation(np.flatnonzero(labels != ""))
    picks = [order[labels[order] == name][:count] for name in set(labels[order])]
    return np.isin(np.arange(len(labels)), np.concatenate(picks))


def spread_sample(data: Table, count: int) -> NDArray[np.int64]:
    """Up to `count` random rows, from the domains in turn; in each, labelled ones first."""
    shuffled = np.random.default_rng(0).permutation(len(data))
    domains = codes(data.domains)[shuffled]
    order = np.lexsort((~data.labelled[shuffled], domains))
    turn = np.arange(len(data)) - np.searchsorted(domains[order], domains[order])
    return shuffled[order[np.argsort(turn, kind="stable")[:count]]]
