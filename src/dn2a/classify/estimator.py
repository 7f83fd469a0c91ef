"""`fit`'s classifier as a scikit-learn estimator, for anyone's embeddings."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from dn2a._util.arrays import Floats, Integers
from dn2a.classify.examples import Examples
from dn2a.classify.fitting import fit_and_check
from dn2a.data.table import as_text, codes, group_codes
from dn2a.settings import FitSettings

_CLASSIFIERS = ("propagate", "linear", "knn")


class DN2AClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier for unseen domains, from embeddings of which only a few have a label.

    Args:
        classifier: `propagate`, `linear` or `knn`, as in `dn2a.fit`.
        random_state: an integer that seeds the folds for calibration.

    Attributes:
        classes_: the classes, in the order of `predict_proba`'s columns.
        estimate_: in percent, the accuracy in the `known` domains; and `accuracy`, `low` and `high`
            in a new one, or a `reason` for none.
    """

    def __init__(self, classifier: str = "propagate", random_state: int | None = 0) -> None:
        self.classifier = classifier
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,  # noqa: N803
        y: ArrayLike,
        domains: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit on N x D embeddings. `y` is -1 where there is no label.

        Args:
            domains: N names or numbers, such as hospitals. By default there is one domain.
            groups: N names or numbers, such as patients. Validation never splits a group, and its
                rows are not each other's neighbours.
        """
        if self.classifier not in _CLASSIFIERS:
            raise ValueError(f"classifier must be one of {_CLASSIFIERS}, not {self.classifier!r}")
        settings = FitSettings(classifier=self.classifier, seed=self.random_state or 0)  # type: ignore[arg-type]
        features, targets = validate_data(self, X, y, dtype=np.float32)
        self.classes_, labels = _classes_and_codes(targets)
        domain_names = _names("domains", domains, len(features), "all")
        if "" in domain_names:
            raise ValueError(f"row {domain_names.index('')} has no domain")
        own_groups = group_codes(_names("groups", groups, len(features), ""))
        examples = Examples.of(features, codes(domain_names), own_groups)
        self._classifier, self.estimate_, *_ = fit_and_check(
            examples.with_labels(labels, len(self.classes_)), settings, sorted(set(domain_names))
        )
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:  # noqa: N803
        check_is_fitted(self)
        return self._classifier.probabilities(validate_data(self, X, dtype=np.float32, reset=False))

    def predict(self, X: ArrayLike) -> NDArray[Any]:  # noqa: N803
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: Any = None) -> float:  # noqa: N803
        """The accuracy on the labelled rows, so that cross-validation works with few labels."""
        truth = np.asarray(y).ravel()
        known = ~_is_unlabelled(truth) | _is_unlabelled(self.classes_).any()
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average((self.predict(X) == truth)[known], weights=weights))


def _is_unlabelled(targets: NDArray[Any]) -> NDArray[np.bool_]:
    # Among class names, NumPy turns -1 into text.
    return (targets == -1) | (targets == "-1")


def _classes_and_codes(targets: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    given = ~_is_unlabelled(targets)
    check_classification_targets(targets[given])
    if len(set(targets[given])) == 1 and not given.all() and targets.dtype.kind in "if":
        warnings.warn("y holds -1 and one other class, so -1 is taken as a class", stacklevel=3)
        given[:] = True
    labels = np.full(len(targets), -1)
    classes, labels[given] = np.unique(targets[given], return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"fitting needs labels of two classes or more; y has {len(classes)} class")
    return classes, labels


def _names(kind: str, values: ArrayLike | None, count: int, default: str) -> list[str]:
    names = np.full(count, default) if values is None else np.asarray(values)
    if names.shape != (count,):
        raise ValueError(f"{kind} must have one entry for each of the {count} rows of X")
    return [as_text(name) for name in names.tolist()]
