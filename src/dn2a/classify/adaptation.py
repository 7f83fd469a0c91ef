"""A classifier for a new domain, from another's scores, the new images and any labels there.

Nothing of the sources is needed but that classifier.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from dn2a._util.arrays import Floats, Integers, Mask, random_rows
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples
from dn2a.classify.graph import Graph
from dn2a.classify.linear import discriminant, ridge

FEWEST_IMAGES, _MOST_UNLABELLED = 20, 4000
_COMPONENTS, _ROUNDS, _REFITS = 128, 6, 2
# How well neighbours must agree, beyond chance, before classes count as clusters: all, and each.
CLUSTERED, _A_CLUSTER = 0.65, 0.68
_LABEL_WEIGHT = 3


def sample_of(labels: Integers) -> Integers:
    """The rows that adapting looks at: those with a label, and a bounded number of others."""
    others = random_rows(np.flatnonzero(labels < 0), _MOST_UNLABELLED, seed=0)
    return np.sort(np.append(np.flatnonzero(labels >= 0), others))


class NewDomain:
    """Images of one domain, and beliefs about their classes that follow the images' own graph."""

    def __init__(
        self, classifier: Classifier, features: Floats, groups: Integers | None = None
    ) -> None:
        self.classifier, self._inputs = classifier, classifier.inputs(features)
        logits = classifier.scores(features).astype(float)
        self.guesses, self._classes = logits.argmax(axis=1), logits.shape[1]
        self.examples = Examples.of(features, np.zeros(len(features), int), groups)
        self.graph = Graph(self._inputs, self.examples.domains, self.examples.groups)
        self._diffuse = self.graph.diffusion()
        # With fewer dimensions than images, a refit cannot merely repeat what it was taught.
        z = self.graph.z
        self._components = z @ np.linalg.eigh(z.T @ z)[1][:, -_COMPONENTS:]
        # Scores are measured by their own size here, whatever the kind of classifier.
        self._logits = logits - logits.mean(axis=1, keepdims=True)
        second, first = np.sort(self._logits, axis=1)[:, -2:].mean(axis=0)
        self._margin, self._lead = max(first - second, 1e-30), max(first, 1e-30)

    def _smoothed(
        self, own: Floats, say: float, evenness: Floats, labels: Integers | None
    ) -> Floats:
        """Beliefs from the probabilities `own`, the graph, and discriminants of these images.

        `say` is the weight of an image's own score beside its neighbours'. With an `evenness` of 0
        a class may shrink or grow as it will; towards 1 it is held to the others' size.
        """
        given = np.flatnonzero(labels >= 0) if labels is not None else np.zeros(0, int)
        sure = np.eye(self._classes)[given if labels is None else labels[given]]

        def spread(seeds: Floats) -> Floats:
            seeds[given] = _LABEL_WEIGHT * sure
            sizes = seeds.mean(axis=0) + 1e-3
            sizes /= sizes[evenness == evenness.max()].mean()
            beliefs = self._diffuse(seeds, keep=0.8, steps=15)[self.graph.node] + 1e-9
            beliefs *= own**say / sizes**evenness
            beliefs[given] = sure
            return beliefs / beliefs.sum(axis=1, keepdims=True)

        beliefs, z = spread(own.copy()), self._components
        for _ in range(_REFITS):
            weights = beliefs.max(axis=1).astype(np.float32) ** 2
            refit = discriminant(z, beliefs.argmax(axis=1), weights, self._classes)
            beliefs = spread((softmax(refit.logits(z) / 4, axis=1) + own) / 2)
        return beliefs

    def _evening(self, even: Mask) -> Floats:
        """Beliefs, if those classes are about equally common, and the others as predicted."""
        means = self._logits.mean(axis=0)
        bias = even * (means - means[even].mean()) if even.any() else 0
        own = softmax(4 * (self._logits - bias) / self._margin, axis=1)
        return self._smoothed(own, 0.4 - 0.3 * even.mean(), np.where(even, 0.8, 0.2), None)

    @cached_property
    def if_even(self) -> Floats:
        return self._evening(np.ones(self._classes, bool))

    def cohesion(self, classes: Integers) -> tuple[float, Floats]:
        """How much more often than by chance neighbours share a class: in all, and for each."""
        starts, ends = (classes[own] for own in self.graph.edges.nonzero())
        shares = np.bincount(classes, minlength=self._classes) / len(classes)
        edges, inside = (np.bincount(starts, own, self._classes) for own in (None, starts == ends))
        chance = np.square(shares).sum()
        overall = (inside.sum() / max(len(starts), 1) - chance) / (1.001 - chance)
        return float(overall), (inside / edges.clip(min=1) - shares) / (1.001 - shares)

    @cached_property
    def without_labels(self) -> Floats:
        """A shift of domain favours some classes, and so does a domain with other class shares.

        Evening the classes out mends the first and ruins the second. So a class may grow only if
        it then is a cluster of its own, and no slice of another's.
        """
        beliefs, even = self.if_even, np.ones(self._classes, bool)
        before = np.bincount(self.guesses, minlength=self._classes)
        if self.cohesion(beliefs.argmax(axis=1))[0] > CLUSTERED:
            for _ in range(_ROUNDS):
                classes = beliefs.argmax(axis=1)
                grew = 0.9 * np.bincount(classes, minlength=self._classes) > before
                if not (slices := even & grew & (self.cohesion(classes)[1] < _A_CLUSTER)).any():
                    return beliefs
                even &= ~slices
                beliefs = self._evening(even)
        return self._evening(np.zeros_like(even))

    def beliefs(self, labels: Integers) -> Floats:
        """N x classes. Labels first correct the scores of the images that resemble theirs."""
        if not (given := labels >= 0).any():
            return self.without_labels
        scores, ones = 0.7 * self._logits / self._lead, np.ones((len(labels), 1))
        x = np.hstack([self.graph.z, 0.3**0.5 * self.graph.places, ones])
        misses = np.eye(self._classes)[labels[given]] - 1 / self._classes - scores[given]
        scores += x @ ridge(x[given], misses, ones[given, 0], penalty=1)
        own = softmax(10 * scores, axis=1)
        return self._smoothed(own, 0.25, np.full(self._classes, 0.5), labels)

    def classifier_for(self, examples: Examples) -> Classifier:
        """The old one, corrected towards the beliefs. It still knows the classes absent here."""
        beliefs, old, mean = self.beliefs(examples.labels), self.classifier, self._inputs.mean(0)
        spread = np.sqrt(np.square(self._inputs - mean).sum(axis=1).mean()).clip(min=1e-12)
        x = np.hstack([(self._inputs - mean) / spread, np.full((len(beliefs), 1), 3)])
        weights = (beliefs.mean(axis=0) + 0.1 / self._classes)[beliefs.argmax(axis=1)] ** -0.5
        weights *= np.where(examples.labels >= 0, _LABEL_WEIGHT, 1) / weights.mean()
        solved = ridge(x, beliefs - self._logits / self._lead, weights, penalty=2)
        weight = solved[:-1].T / spread
        bias = 3 * solved[-1] - weight @ mean
        kept = 1 / self._lead / float(old.temperature)
        rows = slice(None) if old.row_classes is None else old.row_classes
        return replace(
            old,
            weight=(kept * old.weight + weight[rows]).astype(np.float32),
            bias=(kept * old.bias + bias[rows]).astype(np.float32),
            temperature=np.array(1, np.float32),
        )
