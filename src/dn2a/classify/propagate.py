"""`propagate`: spread a few labels along the dual neighbours, then fit on all source images."""

import numpy as np
from scipy.special import softmax

from dn2a._util.arrays import Floats, Integers, sums_by, unit
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples
from dn2a.classify.graph import diffuse

_SHRINKAGE = 0.5
_REFINEMENTS = 2
_ROWS_AT_ONCE = 8192


def discriminant(x: Floats, labels: Integers, weights: Floats, classes: int) -> Classifier:
    """Weighted linear discriminant analysis with equal priors.

    It discounts the directions in which a class varies, and domains are among those.
    """
    totals, width = np.bincount(labels, weights, classes), x.shape[1]
    sums, scatter = np.zeros((classes, width)), np.zeros((width, width))
    for start in range(0, len(x), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        weighted = x[rows] * weights[rows, None]
        sums += sums_by(labels[rows], weighted, classes)
        scatter += weighted.T @ x[rows]
    present, means = totals > 0, sums / totals.clip(min=1e-30)[:, None]
    within = (scatter - sums.T @ means) / totals.sum()
    # The floor serves when each class has a single image.
    variance = within.diagonal().mean().clip(min=1e-2 / width)
    weight = np.linalg.solve(within + _SHRINKAGE * variance * np.eye(width), means.T).T
    # A rare class lies far from the overall mean, where a new domain's images seldom reach.
    # Moving each class halfway (on a log scale) to the average distance evens the contest.
    distances = (weight * means).sum(axis=1).clip(min=1e-12)
    scale = (distances[present].mean() / distances) ** 0.25
    bias = np.where(present, -distances * scale**2 / 2, -np.inf)
    return Classifier((weight * scale[:, None]).astype(np.float32), bias.astype(np.float32))


def spread_labels(examples: Examples) -> tuple[Integers, Floats]:
    """For each image of the graph, a class and a weight that is 1 for a given label."""
    graph, classes = examples.graph(), examples.class_count
    usable, labels = examples.usable[~examples.validation], examples.labels[~examples.validation]
    adjacency, given = graph.adjacency(usable), labels >= 0
    counts_once = usable & (graph.node == np.arange(len(usable)))

    def decide(scores: Floats) -> tuple[Integers, Floats]:
        confidence = scores.max(axis=1) / scores.sum(axis=1).clip(min=1e-30)
        guesses = np.where(given, labels, scores.argmax(axis=1))
        return guesses, np.where(given, 1, confidence**2 * counts_once)

    seeds = np.zeros((len(usable), classes), np.float32)
    seeds[graph.node[given], labels[given]] = 1
    spread = diffuse(adjacency, seeds, keep=0.98, steps=60)
    # Between equal classes and the labels' own shares, since either may be the truth.
    spread *= np.sqrt(seeds.sum(axis=0)) / spread.sum(axis=0).clip(min=1e-30)
    guesses, first_weights = decide(spread)
    del seeds, spread

    # A linear fit carries labels to clusters that few edges reach; the graph then smooths it.
    weights = first_weights
    for _ in range(_REFINEMENTS):
        linear = discriminant(graph.z, guesses, weights, classes)
        beliefs = softmax(linear.logits(graph.z) / 4, axis=1)
        beliefs[given] = 0
        beliefs[given, labels[given]] = 1
        guesses, weights = decide(diffuse(adjacency, beliefs, keep=0.8, steps=10))
        weights *= first_weights
    return guesses, weights


def propagate(examples: Examples) -> Classifier:
    usable, classes = examples.usable[~examples.validation], examples.class_count
    guesses, weights = spread_labels(examples)
    features = examples.features[slice(None) if examples.training.all() else examples.training]
    guesses, weights = guesses[usable], weights[usable]
    # The pooled mean, not each domain's: prediction is to need no domain and no other image.
    x = unit(features)
    centre = x.mean(axis=0, dtype=float).astype(np.float32)
    x -= centre
    classifier = discriminant(unit(x), guesses, weights, classes)
    classifier.centre = centre
    del x
    return classifier.describe_sources(features, guesses, weights, classes)
