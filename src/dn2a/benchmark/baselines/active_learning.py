"""scikit-activeml's strategies for choosing what to label."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from dn2a._util.arrays import Floats, Integers

Asker = Callable[[Integers, int], Integers]  # from the labels so far and a count, to rows
# Each strategy's class, its options, and the name under which it takes a classifier.
STRATEGIES: dict[str, tuple[str, dict[str, Any], str | None]] = {
    "max-herding": ("MaxHerding", {"metric_dict": {"gamma": 1.0}}, None),
    "typi-clust": ("TypiClust", {}, None),
    "prob-cover": ("ProbCover", {}, None),
    "core-set": ("CoreSet", {}, None),
    "margin": ("UncertaintySampling", {"method": "margin_sampling"}, "clf"),
    "badge": ("Badge", {}, "clf"),
    "clue": ("Clue", {}, "estimator"),
    "drop-query": ("DropQuery", {}, "clf"),
    "falcun": ("Falcun", {}, "clf"),
}


def asker(name: str, x: Floats, class_count: int, seed: int) -> Asker:
    """Those that need a classifier get a balanced regression, and MaxHerding until it has one."""
    from skactiveml import pool
    from skactiveml.classifier import SklearnClassifier

    kind, options, argument = STRATEGIES[name]
    shared = {"missing_label": -1, "random_state": seed}
    told = {"n_classes": class_count} if name == "prob-cover" else {}
    strategy = getattr(pool, kind)(**options, **told, **shared)
    regression = LogisticRegression(C=10, class_weight="balanced", max_iter=300)

    def ask(labels: Integers, count: int) -> Integers:
        classes = np.unique(labels[labels >= 0])
        if argument and len(classes) < 2:
            return asker("max-herding", x, class_count, seed)(labels, count)
        classifier = SklearnClassifier(regression, classes=classes, **shared)
        with warnings.catch_warnings(action="ignore"):
            given = {argument: classifier} if argument else {}
            return np.asarray(strategy.query(x, labels, batch_size=count, **given))

    return ask
