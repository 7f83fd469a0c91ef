"""Fitting a classifier on embeddings, and checking it. `fit` and the estimator both enter here."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from dn2a._util.notices import warn
from dn2a.classify import probes, validation
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples, Fitter
from dn2a.classify.propagate import propagate
from dn2a.classify.validation import Judged
from dn2a.settings import FitSettings


class Fitted(NamedTuple):
    """A calibrated classifier, and what to expect of it in a new domain."""

    classifier: Classifier
    estimate: dict[str, Any]
    calibrated_on: str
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
    judged, judged_on = validation.leave_sources_out(examples, fit), "left-out sources"
    estimate = validation.estimate(examples, judged, domains)
    if "reason" in estimate:
        judged = validation.leave_labels_out(examples, fit, settings.seed)
        judged_on = "left-out labels"
    return calibrated(Fitted(fit(examples), estimate, judged_on), examples, judged)


def calibrated(fitted: Fitted, examples: Examples, judged: Judged | None) -> Fitted:
    if judged is None:
        warn("Note: no labels could be set aside, so the confidences are not calibrated.")
        judged = Judged.by(fitted.classifier, examples, examples.labels >= 0)
        fitted = fitted._replace(calibrated_on="nothing")
    validation.calibrate(fitted.classifier, examples, judged)
    return fitted
