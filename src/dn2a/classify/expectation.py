"""What to expect of a fitted classifier: in more images of its sources, and in a new domain."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from dn2a._util.arrays import Floats, random_rows
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples
from dn2a.classify.linear import centred, right_by_others
from dn2a.classify.validation import Judged

_MOST_IMAGES = 4000
LEAST_LABELS, _LEAST_A_SOURCE = 10, 10
_FOLDS = 5
_NORMAL_80 = 1.28
_BETWEEN_DOMAINS = 0.13  # how far domains differ at least, on the arcsine scale


def angle(share: Floats | float) -> Floats:
    """On this scale, the noise of an accuracy is the same at any accuracy."""
    return np.arcsin(np.sqrt(share))


def share_at(angles: Floats | float) -> Floats:
    return np.sin(np.clip(angles, 0, np.pi / 2)) ** 2


def expectation(
    examples: Examples, classifier: Classifier, judged: Judged | None, domain_names: Sequence[str]
) -> dict[str, Any]:
    """In percent: `known`; and `accuracy`, `low` and `high` in a new domain, or a `reason`.

    Both rest on calibrated confidences over all images, since the few with labels are seldom
    typical. A wrong label lowers those, where a count of hits could rise by chance.
    """
    if judged is None or (examples.labels >= 0).sum() < LEAST_LABELS:
        return {"reason": f"that needs {LEAST_LABELS} labels, and two for most classes"}
    rows = random_rows(np.flatnonzero(examples.usable), _MOST_IMAGES, seed=0)
    features, given = examples.features[rows], examples.labels[rows]
    domains = examples.domains[rows]
    probabilities, asked = classifier.probabilities(features), judged.by_image()
    confidence, free = probabilities.max(axis=1), given < 0
    hits = asked.logits.argmax(axis=1) == examples.labels[asked.rows]
    known = float(np.where(free, confidence, (hits.sum() + 0.5) / (len(hits) + 1)).mean())

    guesses = np.where(free, probabilities.argmax(axis=1), given)
    weights, x = np.where(free, confidence**2, 1), centred(classifier.inputs(features))
    (near, _), (far, counted) = (
        right_by_others(x, guesses, weights, folds % _FOLDS)
        for folds in (examples.groups[rows], np.unique(domains, return_inverse=True)[1])
    )
    chance, sources = min(known, 1 / examples.class_count), {}
    for code, name in enumerate(domain_names):
        if (own := counted & (domains == code)).sum() >= _LEAST_A_SOURCE:
            across, within = (
                max(np.average(right[own], weights=weights[own]) - chance, 1e-6)
                for right in (far, near)
            )
            kept = min(across / within, 1)
            # Twice, since the guesses were made with all sources, and so agree too well.
            sources[name] = float(chance + (known - chance) * kept**2)
    if len(sources) < 2:
        reason = "that needs two source domains or more, with classes in common"
        return {"known": 100 * known, "reason": reason}

    # A prediction interval for one more domain.
    angles, accuracy = angle(np.array(list(sources.values()))), fmean(sources.values())
    between = max(angles.var(ddof=1), _BETWEEN_DOMAINS**2)
    reach = _NORMAL_80 * np.sqrt(between + 1 / (4 * len(asked.rows) + 2))
    low, high = share_at(angle(accuracy) + np.array([-reach, reach]))
    return {
        "known": 100 * known,
        "accuracy": 100 * accuracy,
        "low": 100 * float(low),
        "high": 100 * float(high),
        "sources": {name: {"accuracy": 100 * share} for name, share in sources.items()},
    }
