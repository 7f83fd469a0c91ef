"""Which images tuning looks at, and how often. Their number is bounded, and so is its time."""

import math

import numpy as np

from dn2a._util.arrays import Floats, Integers, Mask
from dn2a.classify.examples import Examples

_MOST_LABELLED, _MOST_UNLABELLED, _MOST_HIDDEN = 1000, 512, 100


def _in_turn(
    rows: Integers, kinds: Integers, random: np.random.Generator
) -> tuple[Integers, Integers]:
    """The rows, one of each kind in turn, and each one's turn."""
    rows = random.permutation(rows)
    rows = rows[kinds[rows].argsort(stable=True)]
    turns = np.arange(len(rows)) - np.searchsorted(kinds[rows], kinds[rows])
    return rows[turns.argsort(stable=True)], np.sort(turns)


def choose_images(
    examples: Examples, seed: int, most_labelled: int = _MOST_LABELLED
) -> tuple[Integers, Mask]:
    """Rows from all classes and domains, and those whose labels are hidden at first.

    Tuning is judged halfway, on images whose labels it has not seen. So each class's third,
    seventh, eleventh label and so on waits until then, with its whole group.
    """
    random, given = np.random.default_rng(seed), examples.labels >= 0
    labelled, turns = _in_turn(np.flatnonzero(examples.training & given), examples.labels, random)
    count = max(most_labelled, int((turns < 3).sum()))
    free = np.flatnonzero(examples.training & ~given)
    unlabelled = _in_turn(free, examples.domains, random)[0][:_MOST_UNLABELLED]
    groups = examples.groups[labelled[:count]]
    hidden = np.isin(groups, groups[turns[:count] % 4 == 2][:_MOST_HIDDEN])
    classes = examples.labels[labelled[:count]]
    hidden &= len(np.unique(classes[~hidden])) == len(
        np.unique(classes)
    )  # no class may be left bare
    return np.append(labelled[:count], unlabelled), np.pad(hidden, (0, len(unlabelled)))


def _cells(labels: Integers, domains: Integers) -> Integers:
    return np.unique(labels * (domains.max() + 1) + domains, return_inverse=True)[1]


def even_chances(chosen: Mask, labels: Integers, domains: Integers) -> Floats:
    """Classes are drawn equally often; within one, a domain by the root of its count."""
    labels = labels.clip(min=0)
    cells = _cells(labels, domains)
    chances = chosen / np.sqrt(np.bincount(cells, chosen).clip(min=1))[cells]
    return chances / np.bincount(labels, chances).clip(min=1e-9)[labels]


def surest(labels: Integers, weights: Floats, domains: Integers, among: Mask, share: float) -> Mask:
    """That share of each class in each domain, so that no easy one crowds out the rest."""
    chosen, cells = np.zeros_like(among), _cells(labels, domains)
    for cell in np.unique(cells[among]):
        rows = np.flatnonzero(among & (cells == cell))
        chosen[rows[np.argsort(-weights[rows])[: math.ceil(share * len(rows))]]] = True
    return chosen
