"""Cross-validation on the sources: what to expect in a new domain, and honest confidences."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax, stdtrit

from dn2a._util.arrays import Floats, Integers, Mask, random_rows
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples, Fitter

_FOLDS = 5
_MIN_LABELS_A_DOMAIN = 5
_MIN_LABELS = 20
_INTERVAL = 0.8
_KNOWN_CALLED_UNKNOWN = 0.05


class Judged(NamedTuple):
    """Labelled images, scored by classifiers that saw neither their labels nor their groups'."""

    rows: Integers
    logits: Floats
    familiarity: Floats

    @classmethod
    def by(cls, classifier: Classifier, examples: Examples, rows: Mask) -> "Judged":
        features = examples.features[rows]
        return cls(rows.nonzero()[0], classifier.scores(features), classifier.familiarity(features))


def _judge(examples: Examples, fit: Fitter, folds: Iterable[Mask], unseen: bool) -> Judged | None:
    """Score each fold without its groups' labels, and if `unseen`, without their images."""
    parts = []
    for tested in folds:
        hidden = np.isin(examples.groups, examples.groups[tested])
        rest = examples.without(images=hidden & unseen, labels=hidden)
        known = np.unique(rest.labelled[1])
        # The final model knows every class, so one that this fold lacks says nothing about it.
        rows = tested & np.isin(examples.labels, known)
        if len(known) >= max(2, examples.class_count / 2) and rows.any():
            parts.append(Judged.by(fit(rest), examples, rows))
    return Judged(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def leave_sources_out(examples: Examples, fit: Fitter) -> Judged | None:
    """Fit without each source in turn; more than five sources go in five folds."""
    labelled = np.unique(examples.domains[examples.labels >= 0])
    folds = (np.isin(examples.domains, labelled[fold::_FOLDS]) for fold in range(_FOLDS))
    return _judge(examples, fit, folds, unseen=True) if len(labelled) > 1 else None


def leave_labels_out(examples: Examples, fit: Fitter, seed: int) -> Judged | None:
    """Hide a third of each class's labels in turn, whole groups at a time."""
    rows = random_rows(np.flatnonzero(examples.labels >= 0), len(examples.labels), seed)
    by_class = examples.groups[rows[examples.labels[rows].argsort(stable=True)]]
    groups = list(dict.fromkeys(by_class.tolist()))
    folds = (np.isin(examples.groups, groups[fold::3]) for fold in range(3))
    return _judge(examples, fit, folds, unseen=False)


def best_temperature(examples: Examples, rows: Integers, logits: Floats) -> Floats:
    logits, truth, count = logits.astype(float), examples.labels[rows], len(np.unique(rows))
    possible = np.isfinite(logits)
    # As if one more image had been seen, with any class: a few easy labels prove no certainty.
    targets = possible / possible.sum(axis=1, keepdims=True) / (count + 1)
    targets[np.arange(len(truth)), truth] += count / (count + 1)
    finite = np.where(possible, logits, 0)
    low, high = -20.0, 20.0
    for _ in range(30):  # the cross-entropy is convex in 1 / temperature: bisect its slope
        middle = (low + high) / 2
        slope = ((softmax(logits / math.exp(middle), axis=1) - targets) * finite).sum()
        low, high = (middle, high) if slope > 0 else (low, middle)
    return np.array(math.exp(low), np.float32)


def calibrate(classifier: Classifier, examples: Examples, judged: Judged) -> None:
    """Set the temperature, and the familiarity below which an image is called unknown."""
    classifier.temperature = best_temperature(examples, judged.rows, judged.logits)
    threshold = np.quantile(judged.familiarity, _KNOWN_CALLED_UNKNOWN)
    classifier.familiar_above = np.array(threshold, np.float32)


def calibration_error(probabilities: Floats, truth: Integers) -> float:
    """The mean gap between confidence and accuracy, over ten bins of confidence."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    gaps = np.bincount((10 * confidence).astype(int).clip(max=9), confidence - right)
    return float(np.abs(gaps).sum() / len(right))


def estimate(
    examples: Examples, judged: Judged | None, domain_names: Sequence[str]
) -> dict[str, Any]:
    """The accuracy to expect in a new domain, with an 80 % interval; or why there is none."""
    if len(np.unique(examples.domains[examples.labels >= 0])) < 2:
        return {"reason": "that needs labels in at least two source domains"}
    scores = {}
    if judged is not None:
        right = judged.logits.argmax(axis=1) == examples.labels[judged.rows]
        for domain, name in enumerate(domain_names):
            own = right[examples.domains[judged.rows] == domain]
            if len(own) >= _MIN_LABELS_A_DOMAIN:
                scores[name] = (int(own.sum()), len(own))
    hits, counts = np.array(list(scores.values())).reshape(-1, 2).T
    if len(scores) < 2 or counts.sum() < _MIN_LABELS:
        return {
            "reason": f"that needs {_MIN_LABELS} labels, of classes that the sources share, "
            f"with at least {_MIN_LABELS_A_DOMAIN} in each of two sources"
        }
    # A prediction interval for one more domain. On the arcsine scale the noise of a few labels is
    # the same at any accuracy, and domains are taken to differ by at least that much.
    angles = np.arcsin(np.sqrt((hits + 3 / 8) / (counts + 3 / 4)))
    variance = max(angles.var(ddof=1), np.mean(1 / (4 * counts + 2))) * (1 + 1 / len(scores))
    reach = stdtrit(len(scores) - 1, (1 + _INTERVAL) / 2) * np.sqrt(variance)
    low, high = np.sin(np.clip(angles.mean() + np.array([-reach, reach]), 0, np.pi / 2)) ** 2
    accuracy = float(np.mean(hits / counts))
    return {
        "accuracy": 100 * accuracy,
        "low": 100 * min(accuracy, float(low)),
        "high": 100 * max(accuracy, float(high)),
        "sources": {
            name: {"accuracy": 100 * h / n, "labels": n} for name, (h, n) in scores.items()
        },
    }
