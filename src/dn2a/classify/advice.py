"""What to do with a model in a new domain: use it, adapt it, or label some images."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from dn2a._util.arrays import Floats, random_rows
from dn2a.classify.adaptation import FEWEST_IMAGES, NewDomain
from dn2a.classify.checking import Estimate, Signs, is_foreign
from dn2a.classify.classifier import Classifier

Action = Literal["use", "adapt", "label"]
LABELS_A_CLASS = 3
_GOOD, _VERY_GOOD = 0.8, 0.9
_SMALL_FALL, _LARGE_FALL = 0.1, 0.25
_WORTH_ADAPTING = 0.05  # of the answers
_GLANCED_AT = 400
_ALARMING_FALL, _PILED = 0.15, 2 / 3


def has_fallen(estimate: Estimate, in_sources: float) -> bool:
    """Whether accuracy has likely fallen somewhat, or may have fallen far."""
    return in_sources - estimate.accuracy > _SMALL_FALL or in_sources - estimate.low > _LARGE_FALL


def action_for(
    estimate: Estimate, signs: Signs, in_sources: float, foreign: bool, labels: int, others: int
) -> Action:
    """`labels` counts those that the model has yet to learn, and `others` the images without."""
    would_change = 1 - signs.as_adapted > _WORTH_ADAPTING and others >= FEWEST_IMAGES
    is_sound = not has_fallen(estimate, in_sources) and not (foreign and not labels)
    if is_sound and estimate.accuracy >= _GOOD:
        return "adapt" if would_change and estimate.accuracy < _VERY_GOOD else "use"
    if labels * signs.chance >= 1 or not others:
        return "adapt" if labels else "use"
    return "label"


def warning_for(
    classifier: Classifier, features: Floats, in_sources: float, classes: Sequence[str]
) -> str | None:
    """A quick check of a sample, for `predict`."""
    domain = NewDomain(classifier, random_rows(features, _GLANCED_AT, seed=0))
    if is_foreign(domain):
        cause = "these images are unlike any that the model knows"
    elif len(features) < FEWEST_IMAGES:
        return None
    elif in_sources - (accuracy := Signs.of(domain).estimate().accuracy) > _ALARMING_FALL:
        cause = f"only about {accuracy:.0%} of the model's answers for these images seem right"
    else:
        return None
    shares = np.bincount(domain.guesses) / len(domain.guesses)
    commonest = classes[int(shares.argmax())]
    pile = f"; it calls {shares.max():.0%} of them {commonest}" if shares.max() > _PILED else ""
    return f"Warning: {cause}{pile}. Run dn2a check on them before you rely on its answers."
