"""Classifiers on an encoder's features."""

from functools import partial

from dn2a.classifiers.probes import knn, logistic, sgd_probe
from dn2a.classifiers.problem import Fitter, Problem
from dn2a.classifiers.propagate import Propagation
from dn2a.settings import FitSettings

__all__ = ["Fitter", "Problem", "fitter_for"]


def fitter_for(problem: Problem, settings: FitSettings) -> Fitter:
    """The function that fits the chosen classifier. Fine-tuning starts from the linear one."""
    if settings.classifier == "propagate":
        return Propagation(problem)
    if settings.classifier == "knn":
        return partial(knn, problem)
    if settings.classifier == "linear" and settings.solver == "sgd":
        return partial(sgd_probe, problem, settings)
    return partial(logistic, problem)
