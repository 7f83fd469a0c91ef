"""Fitting a classifier on embeddings, and checking it. `fit` and the estimator both enter here."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dn2a._util.arrays import Floats, Integers
from dn2a._util.notices import warn
from dn2a.classify import probes, validation
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples, Fitter
from dn2a.classify.expectation import expectation
from dn2a.classify.propagate import propagate
from dn2a.classify.validation import Judged
from dn2a.settings import FitSettings


class Fitted(NamedTuple):
    """A calibrated classifier, and what to expect of it.

    Args:
        shares: of the classes among the training images, as predicted.
        left_out: each image's class as predicted without its label, or -1.
    """

    classifier: Classifier
    estimate: dict[str, Any]
    calibrated_on: str
    shares: Floats
    left_out: Integers
    choice: str = ""  # what `auto` decided, in words


def fitter_for(settings: FitSettings) -> Fitter:
    """The function that fits the chosen classifier. Those that train an encoder start there."""
    if settings.classifier == "linear" and settings.solver == "sgd":
        return partial(probes.sgd_probe, settings)
    if settings.classifier in ("auto", "propagate"):
        return propagate
    return probes.knn if settings.classifier == "knn" else probes.logistic


def fit_and_check(examples: Examples, settings: FitSettings, domains: Sequence[str]) -> Fitted:
    fit = fitter_for(settings)
    judged = validation.leave_labels_out(examples, fit, settings.seed)
    return checked(fit(examples), examples, judged, domains)


def checked(
    classifier: Classifier, examples: Examples, judged: Judged | None, domains: Sequence[str]
) -> Fitted:
    """Sets the temperature of a classifier that has none yet."""
    left_out = np.full(len(examples.labels), -1)
    if judged is None:
        warn("Note: no labels could be set aside, so the confidences are not calibrated.")
        usual = validation.usual_temperature(classifier.scores(examples.labelled[0]))
        classifier.temperature = np.array(usual, np.float32)
    else:
        classifier.temperature = validation.best_temperature(examples, *judged)
        rows, logits = judged.by_image()
        left_out[rows] = logits.argmax(axis=1)
    estimate = expectation(examples, classifier, judged, domains)
    answers = classifier.predict(examples.features)[examples.training]
    shares = np.bincount(answers, minlength=examples.class_count) / len(answers)
    calibrated_on = "left-out labels" if judged else "nothing"
    return Fitted(classifier, estimate, calibrated_on, shares, left_out)
