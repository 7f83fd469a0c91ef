"""`propagate`: spread a few labels along the dual neighbours, then fit on all source images."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from dn2a._util.arrays import Floats, Integers
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples
from dn2a.classify.linear import (
    blended,
    centred,
    discriminant,
    left_out_skill,
    mean_direction,
    regression,
    regression_across,
)

_REFINEMENTS = 2
_REGRESSION_STRENGTH = 10  # for centred rows of unit length
_TELLS_THE_CLASS = 0.3
_POOR, _MOST_SAY = 0.6, 0.95
_ENOUGH_TO_JUDGE = 3  # labels a class; with fewer, leaving one out looks poor on any data
_RARE = 0.25  # of the mean class's size


class Guesses(NamedTuple):
    """For each training image a class, and a weight that is 1 for a given label.

    `skill` says how well the features and the graph predict a label that is left out.
    """

    labels: Integers
    weights: Floats
    skill: float


def holds_few_classes(examples: Examples) -> bool:
    """Whether two labels of one domain agree far more often than any two.

    A domain's mean is then mostly a class's, and must not be removed.
    """
    given = examples.training & (examples.labels >= 0)
    labels, domains = examples.labels[given], examples.domains[given]

    def pairs(kinds: Integers) -> int:
        counts = np.unique(kinds, return_counts=True)[1]
        return int((counts * (counts - 1)).sum())

    chance = pairs(labels) / (len(labels) * (len(labels) - 1))
    agreement = (pairs(domains * examples.class_count + labels) + chance) / (pairs(domains) + 1)
    return agreement - chance > _TELLS_THE_CLASS * (1 - chance)


def spread_labels(examples: Examples) -> Guesses:
    graph, classes = examples.graph(not holds_few_classes(examples)), examples.class_count
    usable, labels = examples.usable[~examples.validation], examples.labels[~examples.validation]
    diffuse, given = graph.diffusion(usable), labels >= 0
    counts_once = usable & (graph.node == np.arange(len(usable)))

    def decide(scores: Floats) -> tuple[Integers, Floats]:
        confidence = scores.max(axis=1) / scores.sum(axis=1).clip(min=1e-30)
        guesses = np.where(given, labels, scores.argmax(axis=1))
        return guesses, np.where(given, 1, confidence**2 * counts_once)

    def refined(scores: Floats, keeps_doubt: bool) -> tuple[Integers, Floats]:
        """A linear fit carries labels to clusters that few edges reach; the graph smooths it."""
        guesses, weights = first = decide(scores)
        for _ in range(_REFINEMENTS):
            beliefs = softmax(
                discriminant(graph.z, guesses, weights, classes).logits(graph.z) / 4, 1
            )
            beliefs[given] = 0
            beliefs[given, labels[given]] = 1
            guesses, weights = decide(diffuse(beliefs, keep=0.8, steps=10))
            weights = weights * first[1] if keeps_doubt else weights
        return guesses, weights

    # Equal numbers of labels do not make equal classes, so a regression says how large each is.
    described, width = np.hstack([graph.z[given], graph.places[given]]), graph.z.shape[1]
    fitted = regression(described, labels[given], classes, _REGRESSION_STRENGTH)
    first = graph.z @ fitted.weight[:, :width].T + graph.places @ fitted.weight[:, width:].T
    first = softmax(first + fitted.bias, axis=1)
    sizes = np.bincount(refined(first, keeps_doubt=False)[0][usable], minlength=classes)
    skill = left_out_skill(described, labels[given], examples.groups[~examples.validation][given])
    del described, first

    seeds = np.zeros((len(usable), classes), np.float32)
    seeds[graph.node[given], labels[given]] = 1
    spread = diffuse(seeds, keep=0.98, steps=60)
    spread *= np.sqrt(sizes) / spread.sum(axis=0).clip(min=1e-30)  # halfway to equal classes
    guesses, weights = refined(spread, keeps_doubt=True)
    return Guesses(guesses[usable], weights[usable], skill)


def propagate(examples: Examples) -> Classifier:
    guesses, classes = spread_labels(examples), examples.class_count
    rows = slice(None) if examples.training.all() else examples.training
    features = examples.features[rows]
    sizes = np.bincount(guesses.labels)
    is_rare = sizes[sizes > 0].min() < _RARE * sizes[sizes > 0].mean()
    evening = (1 / sizes[guesses.labels] if is_rare else np.ones(len(features))).astype(np.float32)
    # The pooled mean, not each domain's: prediction is to need no domain and no other image.
    # A class that outnumbers the rest would lie at that mean, and so have no direction.
    centre = mean_direction(features, evening**0.8)
    x = centred(features, centre)
    labels, domains = examples.labels[rows], examples.domains[rows]
    # Where many guesses are wrong, or a few could swamp a class, the labels alone get a say.
    say, apart = max(is_rare / np.count_nonzero(sizes), (guesses.skill < _POOR) / 3), False
    if guesses.skill < _POOR and np.median(np.bincount(labels[labels >= 0])) >= _ENOUGH_TO_JUDGE:
        # The labels show that the graph's clusters are not the classes.
        say, apart = max(say, min(1 - guesses.skill, _MOST_SAY)), not holds_few_classes(examples)
    parts = [(discriminant(x, guesses.labels, guesses.weights * evening**0.5, classes), 1 - say)]
    if say:
        by_labels = regression_across(domains * apart, x, labels, classes, _REGRESSION_STRENGTH)
        parts.append((by_labels, say))
    classifier = blended(parts, x)
    classifier.centre = centre
    del x
    return classifier.describe_sources(features, guesses.labels, guesses.weights, domains, classes)
