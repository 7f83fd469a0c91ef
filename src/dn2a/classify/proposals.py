"""A class for every image within milliseconds of a label: a ridge regression on the graph."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dn2a._util.arrays import Floats, Integers, random_rows
from dn2a.classify.examples import Examples
from dn2a.classify.graph import Graph
from dn2a.classify.propagate import holds_few_classes
from dn2a.classify.validation import best_temperature

_PENALTY = 0.5
_COUNTED_ALIKE, _FEWEST_TO_TELL = 3, 12  # labels
_CALIBRATED_ON = 300
_WARMEST = 0.5  # of temperatures; flatter scores would no longer order the images
_ROWS_AT_ONCE = 4096


class Proposals(NamedTuple):
    """For each image a class, its probability, and its score's lead over the runner-up."""

    classes: Integers
    confidence: Floats
    margins: Floats


def graph_for(examples: Examples) -> Graph:
    """The graph of centred domains, unless the labels show that a domain holds few classes."""
    rows = np.flatnonzero(examples.training & (examples.labels >= 0))
    cells = examples.domains[rows] * examples.class_count + examples.labels[rows]
    rows, cells = rows[cells.argsort(stable=True)], np.sort(cells)
    # A grid of one domain's images, confirmed at once, is no sign that it holds nothing else.
    surplus = np.zeros(len(examples.labels), bool)
    surplus[rows] = np.arange(len(rows)) - np.searchsorted(cells, cells) >= _COUNTED_ALIKE
    few = examples.without(images=np.zeros_like(surplus), labels=surplus)
    return examples.graph(
        not (len(rows) - surplus.sum() >= _FEWEST_TO_TELL and holds_few_classes(few))
    )


class QuickFit:
    """Class scores for the images of the graph, which are all but the validation images.

    Args:
        prior: N x classes probabilities from an earlier model. The labels then correct those.

    `rows` are the labelled images, and `left_out` their scores from all other labels.
    """

    def __init__(self, examples: Examples, prior: Floats | None = None) -> None:
        self._examples, self._prior = examples, prior
        self._coordinates = graph_for(examples).coordinates
        self._graphed = np.flatnonzero(~examples.validation)
        self.rows = np.flatnonzero(examples.training & (examples.labels >= 0))
        self.labels = labels = examples.labels[self.rows]
        counts = np.bincount(labels, minlength=examples.class_count)
        is_possible = counts > 0 if prior is None else (counts > 0) | prior.any(axis=0)
        self._bias = np.where(is_possible, 0, -np.inf).astype(np.float32)
        self.can_propose = is_possible.sum() > 1

        x, start = self._inputs(self.rows)
        targets = np.eye(len(counts), dtype=np.float32)[labels]
        # Each class weighs the same, however many of its images were confirmed at once.
        weighted = x * (len(labels) / (counts > 0).sum() / counts[labels])[:, None] if len(x) else x
        inverse = np.linalg.inv(weighted.T @ x + _PENALTY * np.eye(x.shape[1]))
        influence = weighted @ inverse
        self._weights = (influence.T @ (targets - start)).astype(np.float32)
        errors = targets - start - x @ self._weights
        own_say = np.einsum("ij,ij->i", influence, x)[:, None]
        self.left_out: Floats = targets - errors / (1 - own_say) + self._bias

    def _inputs(self, rows: Integers) -> tuple[Floats, Floats | float]:
        x = self._coordinates[np.searchsorted(self._graphed, rows)]
        if self._prior is None:
            return x, 0.0
        # As inputs too, so that the labels can overrule a model that mistakes a whole class.
        return np.hstack([x, self._prior[rows]]), self._prior[rows]

    @cached_property
    def temperature(self) -> float:
        """Turns scores into probabilities. It needs a label."""
        some = random_rows(np.arange(len(self.rows)), _CALIBRATED_ON, seed=0)
        best = best_temperature(self._examples, self.rows[some], self.left_out[some])
        return min(float(best), _WARMEST)

    def proposals(self, rows: Integers) -> Proposals:
        """For these images. Without a label, they are the prior's own."""
        temperature = self.temperature if len(self.rows) else None
        parts = []
        for some in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
            x, start = self._inputs(some)
            scores = x @ self._weights + (start + self._bias)
            best = np.arange(len(some)), scores.argmax(axis=1)
            confidence = scores[best]
            scores -= confidence[:, None]
            if temperature:
                confidence = 1 / np.exp(scores / temperature).sum(axis=1)
            scores[best] = -np.inf
            parts.append((best[1], confidence, -scores.max(axis=1)))
        return Proposals(*map(np.concatenate, zip(*parts, strict=True)))
