"""Which images are most worth labelling: coverage, which turns to uncertainty as labels grow.

This follows MaxHerding (Bae et al., ECCV 2024) and Uncertainty Herding (Bae et al., ICLR 2025),
on centred domains, so that one label serves its look-alikes in all of them.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from dn2a._util.arrays import Floats, Integers, Mask, products, random_rows
from dn2a.classify.examples import Examples
from dn2a.classify.graph import NEAR_DUPLICATE
from dn2a.classify.linear import centred, mean_direction
from dn2a.classify.proposals import QuickFit, graph_for
from dn2a.neighbors import nearest

_SHARPNESS = 2  # of the Gaussian kernel
_TRUSTED_FROM = 3  # labels a class, from which on the model's doubts count in full
_MOST_COMPARED = 4000


def most_useful(
    examples: Examples, count: int, seed: int = 0, seen: Mask | None = None, sample: int = 8000
) -> Integers:
    """Up to `count` unlabelled training rows, best first, and no near-copies.

    Args:
        seen: images that were looked at and left without a label. They count as covered.
        sample: the number of images to choose among, and to cover.
    """
    graph, rows = graph_for(examples), np.flatnonzero(~examples.validation)
    labelled, domains = examples.labels[rows] >= 0, examples.domains[rows]
    passed = np.zeros_like(labelled) if seen is None else seen[rows] & ~labelled
    free = np.setdiff1d(graph.node, graph.node[labelled | passed])
    free = random_rows(free, max(sample, 2 * count), seed)
    if not len(free):
        return free
    some = (random_rows(np.flatnonzero(own), _MOST_COMPARED, seed) for own in (labelled, passed))
    taken = np.concatenate(list(some))

    # Centring its domain hides that an image is a copy of one in another.
    both = np.concatenate([taken, free])
    features, z, homes = examples.features[rows[both]], graph.z[both], domains[both]
    plain = centred(features, mean_direction(features, None))
    shown = list(range(len(taken)))
    turns = np.bincount(domains[labelled], minlength=domains.max() + 1)
    weights = _doubts(examples, rows[free])
    herd = _Herd(z[len(taken) :], z[: len(taken)], weights, sample, domains[free], turns)
    for place in herd.candidates():
        own = len(taken) + place
        alike = np.where(homes[shown] == homes[own], z[shown] @ z[own], plain[shown] @ plain[own])
        if not (alike > NEAR_DUPLICATE).any():
            herd.take(place)
            shown.append(own)
        if len(shown) == len(taken) + count:
            break
    return rows[both[shown[len(taken) :]]]


def _doubts(examples: Examples, rows: Integers) -> Floats:
    """A weight for each image: lower where the labels already say what it is."""
    labels = examples.labelled[1]
    if (classes := len(np.unique(labels))) < 2:
        return np.ones(len(rows), np.float32)
    margins = QuickFit(examples).proposals(rows).margins
    trust = min(1, len(labels) / classes / _TRUSTED_FROM) ** 2
    return np.exp(-trust * margins / margins.mean().clip(min=1e-12))


def _kernel(cosines: Floats) -> Floats:
    cosines -= 1
    cosines *= _SHARPNESS
    return np.exp(cosines, out=cosines)


class _Herd:
    """Greedy coverage of the first `crowd` rows of `z`, beyond what `taken` covers.

    Weights count for an image both as one to cover and as one to pick. A domain's images lose
    worth with each of its `turns`.
    """

    def __init__(
        self,
        z: Floats,
        taken: Floats,
        weights: Floats,
        crowd: int,
        domains: Integers,
        turns: Integers,
    ) -> None:
        self._z, self._crowd, self._weights = z, z[:crowd], weights
        self._domains, self._turns = domains, turns
        self._covered = np.zeros(len(self._crowd), np.float32)
        if len(taken):
            self._covered += _kernel(nearest(self._crowd, taken).similarity[:, 0])

    def _ranked(self, rows: list[int]) -> list[tuple[float, int]]:
        closer = _kernel(products(self._z[rows], self._crowd))
        closer -= self._covered
        gains = closer.clip(min=0, out=closer) @ self._weights[: len(self._crowd)]
        gains = gains * self._weights[rows] / np.sqrt(1 + self._turns[self._domains[rows]])
        return list(zip((-gains).tolist(), rows, strict=True))

    def candidates(self) -> Iterator[int]:
        """Each time, the best of the rows that are left."""
        rows = list(range(len(self._z)))
        queue = sorted(entry for at in rows[::1024] for entry in self._ranked(rows[at : at + 1024]))
        # Gains only shrink, so a row that still leads after its update is the best one.
        while queue:
            rows = [heapq.heappop(queue)[1] for _ in range(min(32, len(queue)))]
            for entry in self._ranked(rows):
                heapq.heappush(queue, entry)
            if queue[0][1] in rows:
                yield heapq.heappop(queue)[1]

    def take(self, row: int) -> None:
        self._covered = np.maximum(self._covered, _kernel(self._crowd @ self._z[row]))
        self._turns[self._domains[row]] += 1
