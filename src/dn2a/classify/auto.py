"""`auto`'s decisions, from the sources alone: whether to tune, and how far to trust the result."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dn2a._util.arrays import Floats, Integers
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples
from dn2a.classify.linear import centred, right_by_others, skill
from dn2a.classify.propagate import Guesses, holds_few_classes, propagate, spread_labels
from dn2a.classify.validation import Judged
from dn2a.networks.spec import AnyEncoder

_FOLDS = 5
_FAIR, _GOOD, _ALIKE_ACROSS_DOMAINS = 0.7, 0.85, 0.95
_FROZEN_SHARE, _GOOD_FROZEN_SHARE = 0.25, 0.5


class Assessment(NamedTuple):
    """What the frozen encoder makes of the training images."""

    guesses: Guesses
    suffices: bool

    @property
    def is_good(self) -> bool:
        return self.guesses.skill >= _GOOD


class Tuned(NamedTuple):
    """An encoder with a tuned copy, and that copy's classifier and `features` of some `rows`.

    `views` tells in words what tuning varied. `judged` are places among the rows, scored before
    their labels were used.
    """

    encoder: AnyEncoder
    classifier: Classifier
    features: Floats
    views: str
    rows: Integers
    judged: Judged


def assess(examples: Examples) -> Assessment:
    """It suffices if it gets the labels right, and a class looks alike in all sources."""
    guesses, training = spread_labels(examples), examples.training
    domains = examples.domains[training]
    # One domain says nothing about another.
    suffices = guesses.skill >= _FAIR and len(np.unique(domains)) > 1
    if suffices and holds_few_classes(examples):  # so the domains cannot be compared
        suffices = guesses.skill >= _ALIKE_ACROSS_DOMAINS
    elif suffices:
        x = centred(examples.features[training])
        across = skill_across_domains(x, guesses.labels, guesses.weights, domains)
        suffices = across >= _ALIKE_ACROSS_DOMAINS
    return Assessment(guesses, suffices)


def skill_across_domains(x: Floats, labels: Integers, weights: Floats, domains: Integers) -> float:
    """How well each domain's classes follow from the others'; with one, each fifth's."""
    names, places = np.unique(domains, return_inverse=True)
    folds = (places if len(names) > 1 else np.arange(len(x))) % _FOLDS
    right, asked = right_by_others(x, labels, weights, folds)
    # Each class of each fold counts the same, unless it has hardly any weight there.
    cells = labels * _FOLDS + folds
    return skill(right, labels, asked * weights / np.bincount(cells, weights).clip(min=3)[cells])


def joined(
    examples: Examples, first: Classifier, frozen: Assessment, tuned: Tuned
) -> tuple[Classifier, Examples, Judged | None]:
    """One classifier of both encoders' features. The two err differently in a new domain.

    With it come the images that tuning saw, with both features, and their left-out scores.
    """
    share, second = _GOOD_FROZEN_SHARE if frozen.is_good else _FROZEN_SHARE, tuned.classifier
    both = replace(
        first,
        weight=np.hstack([share * first.weight, (1 - share) * second.weight]),
        bias=share * first.bias + (1 - share) * second.bias,
        centre=np.stack([first.centre, second.centre]),
    )
    features = np.hstack([examples.features[tuned.rows], tuned.features])
    seen, rows = examples.subset(tuned.rows, features), tuned.rows[tuned.judged.rows]
    if not len(rows):
        return both, seen, None
    hidden = np.isin(examples.groups, examples.groups[rows])
    unaware = propagate(examples.without(images=np.zeros_like(hidden), labels=hidden))
    logits = share * unaware.scores(examples.features[rows]) + (1 - share) * tuned.judged.logits
    return both, seen, Judged(tuned.judged.rows, logits)
