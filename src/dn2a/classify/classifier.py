"""From embeddings to scores. Every kind of fit ends in this one form."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from dn2a._util.arrays import Array, Floats, Integers, library, maxima_by, sums_by, unit
from dn2a.neighbors import nearest

_ROWS_AT_ONCE = 4096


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
        familiar_above: the familiarity below which an image is called unknown.
    """

    weight: Array
    bias: Array
    centre: Array = None
    row_classes: Array = None
    source_mean: Array = None
    prototypes: Array = None
    temperature: Array = field(default_factory=lambda: np.array(1, np.float32))
    familiar_above: Array = field(default_factory=lambda: np.array(-1, np.float32))

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def as_tensors(self) -> Self:
        import torch

        return replace(self, **{name: torch.tensor(value) for name, value in self.arrays.items()})

    def logits(self, features: Array) -> Array:
        if self.centre is not None:
            width, parts = self.centre.shape[-1], []
            for place, centre in enumerate(self.centre.reshape(-1, width)):
                parts.append(unit(unit(features[:, place * width : (place + 1) * width]) - centre))
            features = library(features).concatenate(parts, 1)
        scores = (features @ self.weight.T + self.bias) / self.temperature
        if self.row_classes is None:
            return scores
        return maxima_by(self.row_classes, scores, len(self.prototypes))

    def scores(self, features: Floats) -> Floats:
        """The logits, summed in double precision so that no row depends on its company."""
        blocks = np.split(features, range(_ROWS_AT_ONCE, len(features), _ROWS_AT_ONCE))
        return np.concatenate([self.logits(b.astype(float)).astype(np.float32) for b in blocks])

    def probabilities(self, features: Floats) -> Floats:
        return softmax(self.scores(features).astype(float), axis=1)

    def predict(self, features: Floats) -> Integers:
        return self.scores(features).argmax(axis=1)

    def describe_sources(
        self, features: Floats, labels: Integers, weights: Floats, class_count: int
    ) -> Self:
        self.source_mean = features.mean(axis=0, dtype=float).astype(np.float32)
        used = weights > 0
        directions = unit(features[used] - self.source_mean)
        directions *= weights[used, None]
        self.prototypes = unit(sums_by(labels[used], directions, class_count))
        return self

    def familiarity(self, features: Floats) -> Floats:
        """The cosine to the nearest class's direction; low for what fits no class."""
        # Of a tuned encoder only the frozen part counts: tuning draws every image towards a class.
        moved = (features - self.source_mean)[:, : self.prototypes.shape[1]]
        return nearest(unit(moved), self.prototypes).similarity[:, 0]

    def adapted(self, features: Floats) -> Floats:
        """The embeddings, moved so that their mean is the training images'."""
        return features - features.mean(axis=0) + self.source_mean
