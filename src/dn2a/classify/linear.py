"""Linear classifiers on plain arrays, their blends, and how well one can do."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from dn2a._util.arrays import Floats, Integers, Mask, random_rows, sums_by, unit
from dn2a.classify.classifier import Classifier

_SHRINKAGE, _DISCOUNT = 0.5, 90
_ROWS_AT_ONCE = 8192
_MOST_LEFT_OUT = 1500


def mean_direction(features: Floats, weights: Floats | None) -> Floats:
    shares = np.ones(len(features)) if weights is None else weights
    return (shares / shares.sum()).astype(np.float32) @ unit(features)


def centred(features: Floats, centre: Floats | None = None) -> Floats:
    """Unit rows less `centre`, by default their mean, at unit length again."""
    x = unit(features)
    centre = x.mean(axis=0) if centre is None else centre
    for start in range(0, len(x), _ROWS_AT_ONCE):  # in place, as the rows may fill gigabytes
        x[start : start + _ROWS_AT_ONCE] = unit(x[start : start + _ROWS_AT_ONCE] - centre)
    return x


def regression(x: Floats, labels: Integers, classes: int, strength: float) -> Classifier:
    """A class-balanced logistic regression on the labelled rows; `strength` is scikit-learn's C.

    That library has the same objective and solver, but takes longer to import than this to run.
    """
    x, (present, truth) = x[labels >= 0], np.unique(labels[labels >= 0], return_inverse=True)
    shares, own = 1 / np.bincount(truth)[truth] / len(present), (np.arange(len(x)), truth)
    fixed, penalty = int(len(present) == 2), 1 / strength / len(x)  # of two, the first scores zero

    def table(values: Floats) -> Floats:
        """A row a class: its weights, then its bias."""
        return np.pad(values.reshape(-1, x.shape[1] + 1), ((fixed, 0), (0, 0)))

    def loss(values: Floats) -> tuple[float, Floats]:
        weight, bias = table(values)[:, :-1], table(values)[:, -1]
        logs = log_softmax(x @ weight.T.astype(x.dtype) + bias, axis=1)
        errors = np.exp(logs)
        errors[own] -= 1
        errors = (errors * shares[:, None]).astype(x.dtype)
        slopes = np.column_stack([errors.T @ x + penalty * weight, errors.sum(axis=0)])
        return penalty / 2 * np.square(weight).sum() - shares @ logs[own], slopes[fixed:].ravel()

    start = np.zeros((len(present) - fixed) * (x.shape[1] + 1))
    options = {"maxiter": 300, "maxls": 50, "gtol": 1e-4, "ftol": 1e-14}
    fitted = np.zeros((classes, x.shape[1] + 1), np.float32)
    fitted[:, -1] = -np.inf
    fitted[present] = table(minimize(loss, start, method="L-BFGS-B", jac=True, options=options).x)
    return Classifier(fitted[:, :-1].copy(), fitted[:, -1].copy())


def regression_across(
    domains: Integers, x: Floats, labels: Integers, classes: int, strength: float
) -> Classifier:
    """A regression that discounts the directions in which the domains' means differ.

    The unlabelled rows show those, whatever their classes.
    """
    counts, given = np.bincount(domains).clip(min=1), labels >= 0
    shifts = sums_by(domains, x, len(counts)) / counts[:, None] - x.mean(axis=0)
    between = (shifts.T * counts / len(x)) @ shifts
    shrinking = np.linalg.inv(np.eye(x.shape[1]) + _DISCOUNT * between).astype(np.float32)
    fitted = regression(x[given] @ shrinking, labels[given], classes, strength)
    return Classifier(fitted.weight @ shrinking, fitted.bias)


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


def ridge(x: Floats, targets: Floats, weights: Floats, penalty: float) -> Floats:
    """The columns of weights of a weighted ridge regression."""
    weighted = x * weights[:, None]
    return np.linalg.solve(weighted.T @ x + penalty * np.eye(x.shape[1]), weighted.T @ targets)


def blended(parts: Iterable[tuple[Classifier, float]], x: Floats) -> Classifier:
    """The sum of classifiers of `x`, each scaled so that its scores there spread by its share."""
    weight, bias, sample = 0, 0, random_rows(x, _ROWS_AT_ONCE, seed=0)
    for part, share in parts:
        spread = part.logits(sample)[:, np.isfinite(part.bias)].std(axis=1).mean()
        scale = np.float32(share) / spread.clip(min=1e-6)
        weight, bias = weight + scale * part.weight, bias + scale * part.bias
    return Classifier(weight, bias)


def skill(right: Floats | Mask, truth: Integers, weights: Floats | None = None) -> float:
    """Balanced accuracy on a scale where chance is 0 and no mistake is 1."""
    weights = np.ones(len(truth)) if weights is None else weights
    totals = np.bincount(truth, weights)
    recalls = np.bincount(truth, weights * right)[totals > 0] / totals[totals > 0]
    return float((recalls.sum() - 1) / (len(recalls) - 1)) if len(recalls) > 1 else 0.0


def right_by_others(
    x: Floats, labels: Integers, weights: Floats, folds: Integers
) -> tuple[Mask, Mask]:
    """Which rows a discriminant of the other folds gets right, and of which it knows the class."""
    right, asked = np.zeros((2, len(x)), bool)
    for fold in np.unique(folds):
        taught = weights * (folds != fold)
        own = (folds == fold) & (np.bincount(labels, taught)[labels] > 0)
        if own.any():
            others = discriminant(x, labels, taught, labels.max() + 1)
            right[own], asked[own] = others.predict(x[own]) == labels[own], True
    return right, asked


def left_out_skill(x: Floats, labels: Integers, groups: Integers) -> float:
    """A ridge regression's skill on each group of labelled rows when it is left out."""
    rows = random_rows(np.flatnonzero(labels >= 0), _MOST_LEFT_OUT, seed=0)
    x, truth, groups = x[rows].astype(float), labels[rows], groups[rows]
    targets = 1.0 * (truth[:, None] == np.arange(truth.max() + 1))
    inverse = np.linalg.inv(x @ x.T + 0.5 * np.eye(len(x)))
    # The exact errors of all those fits follow from this one inverse.
    errors = np.linalg.solve(inverse * (groups[:, None] == groups), inverse @ targets)
    return skill((targets - errors).argmax(axis=1) == truth, truth)
