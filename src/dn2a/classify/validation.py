"""Scoring labels that were left out, and from those, honest confidences."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from dn2a._util.arrays import Floats, Integers, random_rows
from dn2a.classify.examples import Examples, Fitter

_FOLDS = 5
_USUAL_TEMPERATURE, _LOG_SPREAD = 0.45, 0.6  # for scores that spread by 1


class Judged(NamedTuple):
    """Labelled images, scored by classifiers that saw neither their labels nor their groups'.

    An image may have several rows, one for each view of it.
    """

    rows: Integers
    logits: Floats

    def by_image(self) -> "Judged":
        rows, places, views = np.unique(self.rows, return_inverse=True, return_counts=True)
        logits = np.zeros((len(rows), self.logits.shape[1]))
        np.add.at(logits, places, self.logits)
        return Judged(rows, logits / views[:, None])


def leave_labels_out(
    examples: Examples, fit: Fitter, seed: int, needs_class: bool = True
) -> Judged | None:
    """Hide a fifth of each class's labels in turn, whole groups at a time.

    `needs_class`: a fit knows only the classes of which it is shown a label.
    """
    rows = random_rows(np.flatnonzero(examples.labels >= 0), len(examples.labels), seed)
    by_class = examples.groups[rows[examples.labels[rows].argsort(stable=True)]]
    groups, parts = list(dict.fromkeys(by_class.tolist())), []
    for fold in range(_FOLDS):
        hidden = np.isin(examples.groups, groups[fold::_FOLDS])
        rest = examples.without(images=np.zeros_like(hidden), labels=hidden)
        known = np.unique(rest.labelled[1]) if needs_class else np.arange(examples.class_count)
        # The final model knows every class, so one that this fold lacks says nothing about it.
        asked = np.flatnonzero(hidden & np.isin(examples.labels, known))
        if len(known) >= max(2, examples.class_count / 2) and len(asked):
            parts.append(Judged(asked, fit(rest).scores(examples.features[asked])))
    return Judged(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def usual_temperature(logits: Floats) -> float:
    """The temperature that scores of this spread most often need."""
    spread = np.nanstd(np.where(np.isfinite(logits), logits, np.nan), axis=1).mean()
    return _USUAL_TEMPERATURE * max(float(spread), 1e-12)


def best_temperature(examples: Examples, rows: Integers, logits: Floats) -> Floats:
    """The likeliest, given the usual: a few easy labels prove no certainty."""
    usual, images = usual_temperature(logits), len(np.unique(rows))
    scaled, truth = logits.astype(float) / usual, (np.arange(len(rows)), examples.labels[rows])

    def loss(change: float) -> float:
        surprise = -log_softmax(scaled / np.exp(change), axis=1)[truth].mean()
        return images * surprise + (change / _LOG_SPREAD) ** 2 / 2

    return np.array(usual * np.exp(minimize_scalar(loss, bounds=(-5, 5)).x), np.float32)


def matching_temperature(logits: Floats, confidence: float) -> Floats:
    """The temperature at which the mean confidence is that."""
    usual = usual_temperature(logits)

    def gap(change: float) -> float:
        own = np.exp(log_softmax(logits / usual / np.exp(change), axis=1).max(axis=1))
        return abs(own.mean() - confidence)

    return np.array(usual * np.exp(minimize_scalar(gap, bounds=(-3, 3)).x), np.float32)


def calibration_error(probabilities: Floats, truth: Integers) -> float:
    """The mean gap between confidence and accuracy, over ten bins of confidence."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    gaps = np.bincount((10 * confidence).astype(int).clip(max=9), confidence - right)
    return float(np.abs(gaps).sum() / len(right))
