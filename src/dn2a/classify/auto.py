"""`auto`'s decisions, from the sources alone: whether to tune, and how far to trust the result."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dn2a._util.arrays import Floats, Integers
from dn2a.augment.domain_shift import Invariances
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples
from dn2a.classify.fitting import Fitted
from dn2a.classify.linear import centred, discriminant, skill
from dn2a.classify.propagate import Guesses, holds_few_classes, propagate, spread_labels
from dn2a.classify.validation import best_temperature
from dn2a.networks.encoder import Encoder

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
    """An encoder with a tuned copy, that copy's classifier and its mean embedding."""

    encoder: Encoder
    classifier: Classifier
    mean: Floats
    invariances: Invariances
    judged: Integers  # rows, with repeats, that were scored before their labels were used
    scores: Floats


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
    right, counted = np.zeros(len(x)), np.zeros(len(x))
    for fold in np.unique(folds):
        taught = weights * (folds != fold)
        asked = (folds == fold) & (np.bincount(labels, taught)[labels] > 0)
        if asked.any():
            others = discriminant(x, labels, taught, labels.max() + 1)
            right[asked] = others.predict(x[asked]) == labels[asked]
            # Each class of each domain counts the same, unless it has hardly any weight there.
            totals = np.bincount(labels[asked], weights[asked]).clip(min=3)
            counted[asked] = weights[asked] / totals[labels[asked]]
    return skill(right, labels, counted)


def joined(examples: Examples, fitted: Fitted, frozen: Assessment, tuned: Tuned) -> Fitted:
    """One classifier of both encoders' features. The two err differently in a new domain."""
    share = _GOOD_FROZEN_SHARE if frozen.is_good else _FROZEN_SHARE
    first, second = fitted.classifier, tuned.classifier
    both = replace(
        first,
        weight=np.hstack([share * first.weight, (1 - share) * second.weight]),
        bias=share * first.bias + (1 - share) * second.bias,
        centre=np.stack([first.centre, second.centre]),
        source_mean=np.append(first.source_mean, tuned.mean),
    )
    calibrated_on = fitted.calibrated_on
    if len(tuned.judged):
        hidden = np.isin(examples.groups, examples.groups[tuned.judged])
        unaware = propagate(examples.without(images=np.zeros_like(hidden), labels=hidden))
        logits = (
            share * unaware.scores(examples.features[tuned.judged]) + (1 - share) * tuned.scores
        )
        both.temperature = best_temperature(examples, tuned.judged, logits)
        calibrated_on = calibrated_on if calibrated_on == "nothing" else "left-out labels"
    choice = f"Tuned the encoder, on views {tuned.invariances}, and blended it with the frozen one."
    return Fitted(both, fitted.estimate | {"before_tuning": True}, calibrated_on, choice)
