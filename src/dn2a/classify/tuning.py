"""Tuning an encoder's norms and biases, on the labels and on guesses for unlabelled images.

As the features improve, the dual neighbours are found again and the guesses renewed.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dn2a._util.arrays import Floats, Integers, sums_by, unit
from dn2a._util.hardware import seeded
from dn2a._util.notices import progress
from dn2a._util.process import reusing_memory
from dn2a.classify.auto import Assessment, Tuned
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples
from dn2a.classify.invariances import find_invariances
from dn2a.classify.linear import blended, centred, discriminant, skill
from dn2a.classify.propagate import Guesses, spread_labels
from dn2a.classify.tuning_images import choose_images, surest
from dn2a.classify.tuning_steps import CosineHead, Trainer
from dn2a.classify.validation import Judged
from dn2a.data.image_set import ImageSet
from dn2a.features.embedder import Embedder
from dn2a.networks.spec import AnyEncoder
from dn2a.settings import FitSettings

_KEPT_SHARES = (0.5, 0.65, 0.8)  # of the guesses, after each quarter of the steps
_SLACK, _JUDGED_VIEWS = 0.08, 4


def tune(
    encoder: AnyEncoder,
    examples: Examples,
    images: ImageSet,
    frozen: Assessment,
    settings: FitSettings,
) -> Tuned | None:
    """None if the tuned copy proves worse on the sources than the frozen encoder."""
    rows, hidden = choose_images(examples, settings.seed)
    guessed = frozen.guesses.labels[np.searchsorted(np.flatnonzero(examples.training), rows)]
    pixels = torch.from_numpy(
        images[rows].pixels(encoder.spec.image_size, encoder.spec.pixel_rules)
    )
    with (
        seeded(settings.seed),
        reusing_memory(),
        progress("Tuning", settings.tuning_steps) as advance,
    ):
        tuner = _Tuner(encoder, pixels, examples.subset(rows), settings.tuning_steps, advance)
        given = tuner.examples.labels
        tuner.begin(np.where(hidden, -1, given))
        history = []
        for quarter, share in enumerate(_KEPT_SHARES, start=1):
            tuner.trainer.train_until(quarter / 4)
            history.append(tuner.guess_again(quarter, share))
            if quarter == 2:
                unknown = hidden | (given < 0)
                earlier, later = (own[unknown] for own in history)
                if _is_worse(earlier, later, guessed[unknown], frozen):
                    return None
                judged = np.flatnonzero(hidden).repeat(_JUDGED_VIEWS)
                scores = tuner.scores_of_views(judged)
                tuner.know(given)
        tuner.trainer.train_until(1)
        return Tuned(*tuner.finish(), rows, Judged(judged, scores))


def _is_worse(earlier: Integers, later: Integers, by_frozen: Integers, frozen: Assessment) -> bool:
    """Guesses that are as right as the frozen ones agree with those, and with themselves."""
    witnesses = (earlier, by_frozen) if frozen.is_good else (earlier,)
    needed = frozen.guesses.skill - _SLACK
    return len(later) > 0 and any(skill(later == own, own) < needed for own in witnesses)


class _Tuner:
    def __init__(
        self,
        encoder: AnyEncoder,
        pixels: Tensor,
        examples: Examples,
        steps: int,
        advance: Callable[[int], None],
    ) -> None:
        self._frozen, self.examples, network = encoder, examples, encoder.network()
        given = np.flatnonzero(examples.labels >= 0)
        asked = given[choose_images(examples.subset(given), 0, most_labelled=160)[0]]
        invariances = find_invariances(network, pixels[asked], examples.subset(asked))
        self.trainer = Trainer(network, pixels, invariances, steps, advance)
        self._memory = np.zeros((len(pixels), encoder.width), np.float32)
        self._targets, self._guessed = np.full(len(pixels), -1), np.zeros(len(pixels), bool)

    def know(self, labels: Integers) -> None:
        self._known = labels
        self._targets = np.where(labels >= 0, labels, self._targets)
        self.trainer.teach(self._targets, labels >= 0, self._guessed, self.examples.domains)

    def begin(self, labels: Integers) -> None:
        """The cosine classifier starts from the classes' means."""
        self.know(labels)
        features = unit(self.trainer.embed(labels >= 0))
        centre = features.mean(axis=0)
        means = sums_by(labels[labels >= 0], unit(features - centre), self.examples.class_count)
        self._head = CosineHead(centre, unit(means))
        self.trainer.begin(self._head)

    def _guess(self, features: Floats) -> Guesses:
        # Earlier rounds saw other views, so keeping half of them averages over those.
        self._memory = unit(centred(features) + self._memory / 2)
        own = Examples.of(self._memory, self.examples.domains, self.examples.groups)
        return spread_labels(own.with_labels(self._known, self.examples.class_count))

    def guess_again(self, quarter: int, share: float) -> Integers:
        if (unknown := self._known < 0).any():
            self._targets, weights, _ = self._guess(self.trainer.embed(change=quarter))
            unknown = surest(self._targets, weights, self.examples.domains, unknown, share)
        self._guessed = unknown
        self.know(self._known)
        return self._targets

    @torch.no_grad()
    def scores_of_views(self, rows: Integers) -> Floats:
        """As if from a new domain, and on the scale of the finished classifier's."""
        if not len(rows):
            return np.zeros((0, self.examples.class_count), np.float32)
        scores = self._head.cosines(self.trainer.embed_views(rows))
        return (scores / scores.std(dim=1, correction=0).mean().clamp(min=1e-6)).cpu().numpy()

    def finish(self) -> tuple[AnyEncoder, Classifier, Floats, str]:
        """Half a discriminant, which learns from the last views what varies; half the cosines."""
        trainer, late = self.trainer, self.trainer.late_views
        encoder = self._frozen.with_tuned(trainer.network.finished())
        features = Embedder(encoder).tuned_part(trainer.pixels)
        labels, weights, _ = self._guess(features)
        rows = np.concatenate([np.arange(len(labels)), *(own for own, _ in late)])
        centre = self._head.centre.cpu().numpy()
        x = centred(np.concatenate([features, *(own.cpu() for _, own in late)]), centre)
        head = unit(self._head.directions.numpy(force=True))
        both = (
            discriminant(x, labels[rows], weights[rows], len(head)),
            Classifier(head, np.zeros(len(head), np.float32)),
        )
        classifier = blended(((part, 0.5) for part in both), x[: len(labels)])
        classifier.centre = centre
        return encoder, classifier, features, str(trainer.invariances)
