"""From embeddings to scores. Every kind of fit ends in this one form."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from dn2a._util.arrays import (
    Array,
    Floats,
    Integers,
    Mask,
    library,
    maxima_by,
    random_rows,
    sums_by,
    unit,
)
from dn2a.neighbors import nearest

_ROWS_AT_ONCE = 4096
STRANGE_SHARE = 0.05  # of a source's own images
_FAR = 1.25
_MOST_SOURCES, _LEAST_A_SOURCE = 32, 40


@dataclass
class Classifier:
    """Optional centring and scaling to unit length, then a linear map.

    The fields are NumPy arrays, or tensors where `logits` is to be traced or differentiated.

    Args:
        weight, bias: R x D and R. A class with no labels has the bias -inf.
        centre: if given, embeddings are made unit length, have it subtracted, and are made unit
            length again. With P rows, each of P equal parts of an embedding has its own.
        row_classes: R class numbers. A class takes its best row, which makes this a nearest
            neighbour classifier when rows are images.
        source_mean, prototypes: the training images' mean, and each class's direction from it.
        source_directions, familiar_above: for each large source its mean's direction, and the
            familiarity below which an image near it is strange. Format 1 has one value for all.
        far_beyond: the distance from `source_mean` beyond which any image is strange.
    """

    weight: Array
    bias: Array
    centre: Array = None
    row_classes: Array = None
    source_mean: Array = None
    prototypes: Array = None
    source_directions: Array = None
    temperature: Array = field(default_factory=lambda: np.array(1, np.float32))
    familiar_above: Array = field(default_factory=lambda: np.array(-1, np.float32))
    far_beyond: Array = None

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def as_tensors(self) -> Self:
        import torch

        return replace(self, **{name: torch.tensor(value) for name, value in self.arrays.items()})

    def inputs(self, features: Array) -> Array:
        """The embeddings as the linear map gets them."""
        if self.centre is None:
            return features
        width, parts = self.centre.shape[-1], []
        for place, centre in enumerate(self.centre.reshape(-1, width)):
            parts.append(unit(unit(features[:, place * width : (place + 1) * width]) - centre))
        return library(features).concatenate(parts, 1)

    def logits(self, features: Array) -> Array:
        scores = (self.inputs(features) @ self.weight.T + self.bias) / self.temperature
        if self.row_classes is None:
            return scores
        return maxima_by(self.row_classes, scores, len(self.prototypes))

    def scores(self, features: Floats) -> Floats:
        """The logits, summed in double precision so that no row depends on its company."""
        blocks = np.split(features, range(_ROWS_AT_ONCE, len(features), _ROWS_AT_ONCE))
        return np.concatenate([self.logits(b.astype(float)).astype(np.float32) for b in blocks])

    def probabilities(self, features: Floats) -> Floats:
        scores = self.scores(features).astype(float)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))  # SciPy is slow to import
        return odds / odds.sum(axis=1, keepdims=True)

    def predict(self, features: Floats) -> Integers:
        return self.scores(features).argmax(axis=1)

    def describe_sources(
        self, features: Floats, labels: Integers, weights: Floats, domains: Integers, classes: int
    ) -> Self:
        """Note where the classes lie, and how near to one an image of each source usually is."""
        self.source_mean = features.mean(axis=0, dtype=float).astype(np.float32)
        labels, sums = labels.clip(min=0), np.zeros((classes, features.shape[1]), np.float32)
        for start in range(0, len(features), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            pulls = unit(features[part] - self.source_mean) * weights[part, None]
            sums += sums_by(labels[part], pulls, classes)
        rows = random_rows(np.arange(len(features)), _ROWS_AT_ONCE, seed=0)
        some, own = unit(features[rows] - self.source_mean), (np.arange(len(rows)), labels[rows])
        self.prototypes = unit(sums)

        cosines = some @ self.prototypes.T
        # Without its own pull, which a new image lacks.
        cosines[own] = (some * unit(sums[labels[rows]] - some * weights[rows, None])).sum(axis=1)
        sizes = np.bincount(domains[rows])
        large = np.argsort(-sizes)[: np.clip((sizes >= _LEAST_A_SOURCE).sum(), 1, _MOST_SOURCES)]
        self.source_directions = unit(sums_by(domains[rows], features[rows], len(sizes))[large])
        near, best = self._nearest_source(features[rows]), cosines.max(axis=1)
        cells = (best[near == place] if place in near else best for place in range(len(large)))
        self.familiar_above = np.array([np.quantile(c, STRANGE_SHARE) for c in cells], np.float32)
        distances = np.linalg.norm(features[rows] - self.source_mean, axis=1)
        self.far_beyond = np.array(_FAR * np.quantile(distances, 1 - STRANGE_SHARE), np.float32)
        return self

    def _nearest_source(self, features: Floats) -> Integers:
        return nearest(unit(features), self.source_directions).indices[:, 0]

    def is_strange(self, features: Floats) -> Mask:
        """Which images are far from the sources, or less like every class than nearly all of the
        nearest source's images."""
        # Of a tuned encoder only the frozen part counts: tuning draws every image towards a class.
        features = features[:, : len(self.source_mean)]
        moved = features - self.source_mean
        familiarity = nearest(unit(moved), self.prototypes).similarity[:, 0]
        if self.source_directions is None:
            return familiarity < self.familiar_above
        is_far = np.linalg.norm(moved, axis=1) > self.far_beyond
        return is_far | (familiarity < self.familiar_above[self._nearest_source(features)])
