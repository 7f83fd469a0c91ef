"""What a user could fit on the same embeddings with other libraries."""

import warnings

from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

from dn2a._util.arrays import Floats, Integers, unit


def regression(features: Floats, labels: Integers, tests: Floats) -> Integers:
    with warnings.catch_warnings(action="ignore"):
        fitted = LogisticRegression(class_weight="balanced", max_iter=300)
        return fitted.fit(features[labels >= 0], labels[labels >= 0]).predict(tests)


def unit_regression(features: Floats, labels: Integers, tests: Floats) -> Integers:
    return regression(unit(features), labels, unit(tests))


def label_spreading(features: Floats, labels: Integers, tests: Floats) -> Integers:
    with warnings.catch_warnings(action="ignore"):
        spreading = LabelSpreading("knn", n_neighbors=10, alpha=0.9, max_iter=100)
        return spreading.fit(unit(features), labels).predict(unit(tests))
