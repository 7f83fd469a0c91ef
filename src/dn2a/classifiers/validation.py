"""Cross-validation on the sources: what to expect in a new domain, and honest confidences."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dn2a.classifiers.problem import Fitter, Problem
from dn2a.head import Head

_FOLDS = 5
_MIN_LABELS_A_DOMAIN = 5
_MIN_LABELS = 20
_INTERVAL = 0.8
_KNOWN_CALLED_UNKNOWN = 0.05


@dataclass(frozen=True)
class Judged:
    """Labelled images, scored by classifiers that saw neither their labels nor their groups'."""

    rows: Tensor
    logits: Tensor
    familiarity: Tensor

    @classmethod
    def by(cls, head: Head, problem: Problem, rows: Tensor) -> "Judged":
        features = problem.features[rows]
        return cls(rows, head.logits(features), head.familiarity(features))


def _judge(problem: Problem, fit: Fitter, folds: Iterator[tuple[Tensor, Tensor]]) -> Judged | None:
    """Each fold gives the images that a fit may use, and those to score."""
    parts = []
    for usable, tested in folds:
        hidden = torch.isin(problem.groups, problem.groups[tested])
        labels = problem.labels.masked_fill(hidden | ~usable, -1)
        known = problem.training(usable, labels)[1].unique()
        # The final model knows every class, so one that this fold lacks says nothing about it.
        rows = (tested & torch.isin(problem.labels, known)).nonzero()[:, 0]
        if len(known) >= max(2, problem.class_count / 2) and len(rows):
            part = Judged.by(fit(usable, labels), problem, rows)
            parts.append((part.rows, part.logits, part.familiarity))
    return Judged(*map(torch.cat, zip(*parts, strict=True))) if parts else None


def leave_sources_out(problem: Problem, fit: Fitter) -> Judged | None:
    """Fit without each source in turn; more than five sources go in five folds."""
    labelled = problem.domains[problem.labels >= 0].unique()

    def folds() -> Iterator[tuple[Tensor, Tensor]]:
        for fold in range(min(_FOLDS, len(labelled))):
            left_out = torch.isin(problem.domains, labelled[fold::_FOLDS])
            yield ~torch.isin(problem.groups, problem.groups[left_out]), left_out

    return _judge(problem, fit, folds()) if len(labelled) > 1 else None


def leave_labels_out(problem: Problem, fit: Fitter, seed: int) -> Judged | None:
    """Hide a third of each class's labels in turn, whole groups at a time."""
    rows = (problem.labels >= 0).nonzero()[:, 0]
    rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))]
    by_class = problem.groups[rows[problem.labels[rows].argsort(stable=True)]]
    groups = torch.tensor(list(dict.fromkeys(by_class.tolist())))
    usable, _ = problem.everything
    return _judge(
        problem, fit, ((usable, torch.isin(problem.groups, groups[f::3])) for f in range(3))
    )


def calibrate(head: Head, problem: Problem, judged: Judged) -> None:
    """Set the temperature, and the familiarity below which an image is called unknown."""
    logits, truth = judged.logits.double(), problem.labels[judged.rows]
    possible = logits.isfinite()
    # As if one more image had been seen, with any class: a few easy labels prove no certainty.
    targets = possible / possible.sum(dim=1, keepdim=True) / (len(truth) + 1)
    targets[torch.arange(len(truth)), truth] += len(truth) / (len(truth) + 1)
    finite = logits.where(possible, 0)
    low, high = -20.0, 20.0
    for _ in range(30):  # the cross-entropy is convex in 1 / temperature: bisect its slope
        middle = (low + high) / 2
        slope = (((logits / math.exp(middle)).softmax(dim=1) - targets) * finite).sum()
        low, high = (middle, high) if slope > 0 else (low, middle)
    head.temperature = torch.tensor(math.exp(low))
    head.familiar_above = judged.familiarity.quantile(_KNOWN_CALLED_UNKNOWN)


def estimate(problem: Problem, judged: Judged | None, domain_names: list[str]) -> dict[str, Any]:
    """The accuracy to expect in a new domain, with an 80 % interval; or why there is none."""
    from scipy.special import stdtrit

    if len(problem.domains[problem.labels >= 0].unique()) < 2:
        return {"reason": "that needs labels in at least two source domains"}
    scores = {}
    if judged is not None:
        right = judged.logits.argmax(dim=1) == problem.labels[judged.rows]
        for domain, name in enumerate(domain_names):
            own = right[problem.domains[judged.rows] == domain]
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
