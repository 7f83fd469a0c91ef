"""What a user could fit on the same embeddings with other libraries."""

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

from dn2a._util.arrays import Floats, Integers, unit
from dn2a.neighbors import nearest

_NEIGHBORS = 10


def regression(features: Floats, labels: Integers, tests: Floats) -> Integers:
    with warnings.catch_warnings(action="ignore"):
        fitted = LogisticRegression(class_weight="balanced", max_iter=300)
        return fitted.fit(features[labels >= 0], labels[labels >= 0]).predict(tests)


def unit_regression(features: Floats, labels: Integers, tests: Floats) -> Integers:
    return regression(unit(features), labels, unit(tests))


def poisson_learning(features: Floats, labels: Integers, tests: Floats) -> Integers:
    """Calder et al. (2020). Unseen images are in no graph, and take their neighbours' mean."""
    import graphlearning

    z, given = unit(features).astype(float), np.flatnonzero(labels >= 0)
    similarity, rows = nearest(z, z, _NEIGHBORS + 1)
    found = rows, np.sqrt((2 - 2 * similarity).clip(min=1e-12))
    edges = graphlearning.weightmatrix.knn(None, _NEIGHBORS, knn_data=found)
    classes, known = np.unique(labels[given], return_inverse=True)
    scores = graphlearning.ssl.poisson(edges, solver="gradient_descent").fit(given, known)
    return classes[scores[nearest(unit(tests), z, _NEIGHBORS).indices].mean(axis=1).argmax(axis=1)]


def label_spreading(features: Floats, labels: Integers, tests: Floats) -> Integers:
    with warnings.catch_warnings(action="ignore"):
        spreading = LabelSpreading("knn", n_neighbors=_NEIGHBORS, alpha=0.9, max_iter=100)
        return spreading.fit(unit(features), labels).predict(unit(tests))
