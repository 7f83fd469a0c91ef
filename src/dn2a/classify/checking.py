"""A classifier's accuracy on images of a new domain, without their labels or with a few."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp

from dn2a._util.arrays import Floats, Mask
from dn2a.classify.adaptation import CLUSTERED, FEWEST_IMAGES, NewDomain
from dn2a.classify.expectation import angle, share_at

_FOREIGN_SHARE, _FOREIGN_DISTANCE = 0.5, 1.4
_PICKS_BIAS = 0.2  # on the logit scale, even where the picks look random
_GRID = 241


class Calibration(NamedTuple):
    """How far confidence may be scaled up, and the interval's reach on the arcsine scale."""

    slack: float = 1.15
    reach: float = 0.13


# An adapted model agrees with its domain by design, so only its confidence tells.
OF_ADAPTED = Calibration(slack=1, reach=0.18)


class Estimate(NamedTuple):
    """An accuracy with its 80 % interval, as shares."""

    accuracy: float
    low: float
    high: float


class Signs(NamedTuple):
    """What tells of accuracy without a label. All are shares.

    Args:
        if_even, as_adapted: the answers that stand when the model is adapted to these images,
            with the classes taken to be equally common, and without that.
        trust: how far to go by the second.
    """

    chance: float
    confidence: float
    if_even: float
    as_adapted: float
    trust: float

    @classmethod
    def of(cls, domain: NewDomain) -> "Signs":
        classifier, features = domain.classifier, domain.examples.features
        probabilities = classifier.probabilities(features)
        chance, confidence = 1 / probabilities.shape[1], float(probabilities.max(axis=1).mean())
        if len(features) < FEWEST_IMAGES:  # which make no graph
            return cls(chance, confidence, chance, confidence, trust=1)
        even, adapted = domain.if_even.argmax(axis=1), domain.without_labels.argmax(axis=1)
        # Answers pile up in one class because the model fails, or because that class is common.
        # It is the second if even classes would cut through clusters, and the images are familiar.
        cuts = np.clip((CLUSTERED + 0.05 - domain.cohesion(even)[0]) / 0.1, 0, 1)
        familiar = np.clip((0.4 - classifier.is_strange(features).mean()) / 0.2, 0, 1)
        if_even, as_adapted = (float((own == domain.guesses).mean()) for own in (even, adapted))
        trust = float(cuts * familiar * (not is_foreign(domain)))
        return cls(chance, confidence, if_even, as_adapted, trust)

    def estimate(self, calibration: Calibration | None = None) -> Estimate:
        """Answers that adapting would change are wrong; so are more where the model is unsure."""
        slack, reach = calibration or Calibration()

        def beyond_chance(share: float) -> float:
            return max(0, share - self.chance) / (1 - self.chance)

        def accuracy(trust: float) -> float:
            agreement = beyond_chance(self.if_even + trust * (self.as_adapted - self.if_even))
            skill = agreement * min(1, slack * beyond_chance(self.confidence))
            return self.chance + (1 - self.chance) * skill

        middle = accuracy(self.trust)
        least, most = np.sort(angle(np.array([accuracy(0), accuracy(1)])))
        low, high = (least + angle(middle)) / 2 - reach, (most + angle(middle)) / 2 + reach
        return Estimate(middle, float(share_at(low)), float(share_at(high)))


def is_foreign(domain: NewDomain) -> bool:
    """Whether most images are strange, or all lie further from the sources than from each other."""
    classifier, features = domain.classifier, domain.examples.features
    frozen = features[:, : len(classifier.source_mean)]
    spread = np.linalg.norm(frozen - frozen.mean(axis=0), axis=1).mean()
    distance = np.linalg.norm(frozen.mean(axis=0) - classifier.source_mean)
    is_apart = len(features) >= FEWEST_IMAGES and distance > _FOREIGN_DISTANCE * spread
    return bool(is_apart or classifier.is_strange(features).mean() > _FOREIGN_SHARE)


def with_labels(
    before: Estimate, domain: NewDomain, right: Mask, known: Mask, judges: Mask, others: int
) -> Estimate:
    """The estimate, once it is `known` for some images whether the model is `right`.

    Args:
        judges: those of the known images whose labels the model was not fitted on.
        others: how many images lack a label, with those that `domain` leaves out.

    A label counts by how surprising it is for its image, so that picking easy or hard images does
    not mislead. The more the picks differ from the rest, the less they say about it.
    """
    hits, count = int(right[known].sum()), int(known.sum()) + others
    if not others:
        return Estimate(*[hits / count] * 3)
    own = np.arange(len(right)), domain.guesses
    sure = domain.classifier.probabilities(domain.examples.features)[own]
    odds = logit(
        ((2 * sure + domain.if_even[own] + domain.without_labels[own]) / 4).clip(0.02, 0.98)
    )
    shifts = np.linspace(-9, 9, _GRID)
    chances = expit(odds[~known] + shifts[:, None])
    rest = chances.mean(axis=1)

    # Student's t, so that a few labels can overrule an estimate that is far off.
    distances = angle(rest) - angle(before.accuracy)
    sides = np.abs(angle(np.array(before[1:])) - angle(before.accuracy)).clip(min=0.05) / 1.53
    scales = np.where(distances < 0, *sides)
    belief = -2.5 * np.log1p((distances / scales) ** 2 / 4) + np.log(np.gradient(angle(rest)))
    if judges.any():
        signs = np.where(right[judges], 1, -1)
        fit = log_expit(signs * (odds[judges] + shifts[:, None])).sum(axis=1)
        bias = np.hypot(_PICKS_BIAS, _unlikeness(domain, odds, judges))
        belief += logsumexp(fit - ((shifts[:, None] - shifts) / bias) ** 2 / 2, axis=1)

    weights = np.exp(belief - belief.max())
    # The few unlabelled images of a small set may be lucky or not.
    luck = np.sqrt((chances * (1 - chances)).mean(axis=1) / others)
    outcomes = np.append(rest - luck, rest + luck).clip(0, 1)
    shares = np.quantile(
        outcomes, [0.5, 0.1, 0.9], weights=np.tile(weights, 2), method="inverted_cdf"
    )
    return Estimate(*((hits + others * shares) / count).tolist())


def _unlikeness(domain: NewDomain, odds: Floats, picks: Mask) -> float:
    """By how many standard deviations, beyond chance, picks are surer or more typical than all."""
    traits = np.stack([odds, domain.graph.edges.sum(axis=1)[domain.graph.node]])
    gaps = (traits[:, picks].mean(axis=1) - traits.mean(axis=1)) / traits.std(axis=1).clip(min=1e-9)
    return float(np.sqrt(max(0, np.square(gaps).sum() - len(traits) / picks.sum())))
