"""An adapted classifier whose confidences can be believed."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from dn2a._util.arrays import Floats, Integers
from dn2a.classify.adaptation import FEWEST_IMAGES, NewDomain, sample_of
from dn2a.classify.checking import Signs
from dn2a.classify.classifier import Classifier
from dn2a.classify.validation import best_temperature, leave_labels_out, matching_temperature
from dn2a.errors import DN2AError

_WORTH_IN_LABELS = 4  # of an estimate without any


class Adapted(NamedTuple):
    """`left_out` is each image's class as predicted without its label, or -1."""

    classifier: Classifier
    confidence: float
    left_out: Integers


def fewest_to_adapt_to(classes: int) -> int:
    """Of images, unless every class has a label."""
    return max(FEWEST_IMAGES, 2 * classes)


def adapted(old: Classifier, features: Floats, labels: Integers, groups: Integers) -> Adapted:
    """A classifier for these images, calibrated on left-out labels.

    Failing those, its mean confidence is the accuracy that `check` expects of the old one, since
    agreeing with itself proves nothing.
    """
    classes, rows = len(old.prototypes), sample_of(labels)
    if (
        len(features) < (needed := fewest_to_adapt_to(classes))
        and len(set(labels) - {-1}) < classes
    ):
        raise DN2AError(f"adapting needs at least {needed} images, or a label for every class")
    domain, left_out = NewDomain(old, features[rows], groups[rows]), np.full(len(labels), -1)
    examples = domain.examples.with_labels(labels[rows], classes)
    new, features = domain.classifier_for(examples), examples.features
    scores, confidence = new.scores(features), Signs.of(domain).estimate().accuracy
    if judged := leave_labels_out(examples, domain.classifier_for, seed=0, needs_class=False):
        left_out[rows[judged.rows]] = answers = judged.logits.argmax(axis=1)
        hits = answers == examples.labels[judged.rows]
        # A count of a few hits is noisy, and a self-taught classifier is too sure of itself.
        counted = (hits.sum() + _WORTH_IN_LABELS * confidence) / (len(hits) + _WORTH_IN_LABELS)
        believed = softmax(scores / best_temperature(examples, *judged), axis=1).max(axis=1)
        confidence = float(counted + believed.mean()) / 2
    new.temperature = matching_temperature(scores, confidence)
    ones, frozen = np.ones(len(rows), np.float32), features[:, : len(old.source_mean)]
    new.describe_sources(frozen, new.predict(features), ones, examples.domains, classes)
    return Adapted(new, float(new.probabilities(features).max(axis=1).mean()), left_out)
