"""Tuning an encoder's norms and biases, on the labels and on guesses for unlabelled images.

As the features improve, the dual neighbours are found again and the guesses renewed.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate, normalize

from dn2a._util.arrays import Floats, Integers, Mask, sums_by, unit
from dn2a._util.hardware import pick_device, seeded
from dn2a._util.notices import progress
from dn2a._util.process import reusing_memory
from dn2a.augment.domain_shift import Invariances, domain_shifted
from dn2a.classify.auto import Assessment, Tuned
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples
from dn2a.classify.invariances import find_invariances
from dn2a.classify.linear import blended, centred, discriminant, skill
from dn2a.classify.propagate import Guesses, spread_labels
from dn2a.classify.tuning_images import choose_images, even_chances, surest
from dn2a.classify.validation import Judged
from dn2a.data.image_set import ImageSet
from dn2a.features.embedder import Embedder
from dn2a.networks.encoder import Encoder
from dn2a.networks.schedule import schedule
from dn2a.networks.tunable import Tunable
from dn2a.settings import FitSettings

_SIZE = 126
_VIEW_SCALES, _GUESSING_SCALE = (6 / 9, 7 / 9, 8 / 9, 1, 10 / 9), 7 / 9
_BATCH, _LABELLED = 16, 5
_RATE, _HEAD_RATE, _WARM_UP = 2.5e-3, 3e-3, 0.08
_KEPT_SHARES = (0.5, 0.65, 0.8)  # of the guesses, after each quarter of the steps
_SLACK, _JUDGED_VIEWS = 0.08, 4


def tune(
    encoder: Encoder,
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
            tuner.train_until(quarter / 4)
            history.append(tuner.guess_again(quarter, share))
            if quarter == 2:
                unknown = hidden | (given < 0)
                earlier, later = (own[unknown] for own in history)
                if _is_worse(earlier, later, guessed[unknown], frozen):
                    return None
                judged = np.flatnonzero(hidden).repeat(_JUDGED_VIEWS)
                scores = tuner.scores_of_views(judged)
                tuner.know(given)
        tuner.train_until(1)
        return Tuned(*tuner.finish(), rows, Judged(judged, scores))


def _is_worse(earlier: Integers, later: Integers, by_frozen: Integers, frozen: Assessment) -> bool:
    """Guesses that are as right as the frozen ones agree with those, and with themselves."""
    witnesses = (earlier, by_frozen) if frozen.is_good else (earlier,)
    needed = frozen.guesses.skill - _SLACK
    return len(later) > 0 and any(skill(later == own, own) < needed for own in witnesses)


class _Tuner:
    def __init__(
        self,
        encoder: Encoder,
        pixels: Tensor,
        examples: Examples,
        steps: int,
        advance: Callable[[int], None],
    ) -> None:
        self._frozen, self._pixels, self.examples = encoder, pixels, examples
        self._steps, self._step, self._advance = steps, 0, advance
        given = np.flatnonzero(examples.labels >= 0)
        asked = choose_images(examples.subset(given), 0, most_labelled=160)[0]
        self._free = find_invariances(encoder, pixels[given[asked]], examples.subset(given[asked]))
        self._device = pick_device()
        self._network = Tunable(encoder, min(_SIZE, encoder.spec.image_size), self._device)
        self._memory = np.zeros((len(pixels), encoder.width), np.float32)
        self._targets = np.full(len(pixels), -1)
        self._guessed: Tensor | None = None
        self._late_views: list[tuple[Tensor, Tensor]] = []

    def know(self, labels: Integers) -> None:
        self._known = labels
        self._targets = np.where(labels >= 0, labels, self._targets)
        self._labelled = torch.from_numpy(even_chances(labels >= 0, labels, self.examples.domains))

    def begin(self, labels: Integers) -> None:
        """The cosine classifier starts from the classes' means."""
        self.know(labels)
        features = unit(self._embed(self._pixels[torch.tensor(labels >= 0)]))
        centre = features.mean(axis=0)
        means = sums_by(labels[labels >= 0], unit(features - centre), self.examples.class_count)
        self._centre = torch.tensor(centre, device=self._device)
        self._head = torch.tensor(unit(means), device=self._device, requires_grad=True)
        groups = [{"params": list(self._network.trained.values())}, {"params": [self._head]}]
        self._optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)

    @torch.no_grad()
    def _embed(self, pixels: Tensor, change: int = 0) -> Floats:
        """Small and so quick; flipped and turned by `change`, where that is harmless."""
        size, parts = self._network.size(_GUESSING_SCALE), []
        for batch in pixels.split(_BATCH):
            batch = interpolate(batch, size, mode="bicubic", antialias=True)
            batch = batch.flip(3) if self._free.flips and change % 2 else batch
            parts.append(self._network(batch.rot90(change * self._free.turns, (2, 3))).cpu())
        return torch.cat(parts).numpy()

    def _guess(self, features: Floats) -> Guesses:
        # Earlier rounds saw other views, so keeping half of them averages over those.
        self._memory = unit(centred(features) + self._memory / 2)
        own = Examples.of(self._memory, self.examples.domains, self.examples.groups)
        return spread_labels(own.with_labels(self._known, self.examples.class_count))

    def guess_again(self, quarter: int, share: float) -> Integers:
        if (self._known >= 0).all():
            self._guessed = None
            return self._known
        self._targets, weights, _ = self._guess(self._embed(self._pixels, quarter))
        chosen: Mask = surest(self._targets, weights, self.examples.domains, self._known < 0, share)
        self._guessed = torch.from_numpy(even_chances(chosen, self._targets, self.examples.domains))
        return self._targets

    def train_until(self, share: float) -> None:
        while self._step < math.ceil(share * self._steps):
            rows = torch.multinomial(self._labelled, _BATCH, replacement=True)
            if self._guessed is not None:
                rows[_LABELLED:] = torch.multinomial(self._guessed, _BATCH - _LABELLED, True)
            size = self._network.size(_VIEW_SCALES[self._step % len(_VIEW_SCALES)])
            views = domain_shifted(self._pixels[rows], size, self._free)
            features = normalize(self._network(views, thinned=True))
            self._centre = self._centre.lerp(features.detach().mean(dim=0), 0.1)
            logits = 10 * normalize(features - self._centre) @ normalize(self._head).T
            targets = torch.from_numpy(self._targets)[rows].to(self._device)
            factor = float(schedule(torch.tensor(self._step / self._steps), _WARM_UP))
            for group, rate in zip(self._optimizer.param_groups, (_RATE, _HEAD_RATE), strict=True):
                group["lr"] = rate * factor
            self._optimizer.zero_grad()
            cross_entropy(logits, targets, label_smoothing=0.1).backward()
            nn.utils.clip_grad_norm_(self._network.trained.values(), 1.0, foreach=True)
            self._optimizer.step()
            self._step += 1
            if self._step > 0.75 * self._steps:
                self._late_views.append((rows, features.detach()))
            self._advance(1)

    @torch.no_grad()
    def scores_of_views(self, rows: Integers) -> Floats:
        """As if from a new domain, and on the scale of the finished classifier's."""
        if not len(rows):
            return np.zeros((0, len(self._head)), np.float32)
        size, parts = self._network.size(1), self._pixels[torch.tensor(rows)].split(_BATCH)
        features = torch.cat([self._network(domain_shifted(p, size, self._free)) for p in parts])
        scores = normalize(normalize(features) - self._centre) @ normalize(self._head).T
        return (scores / scores.std(dim=1, correction=0).mean().clamp(min=1e-6)).cpu().numpy()

    def finish(self) -> tuple[Encoder, Classifier, Floats, Invariances]:
        """Half a discriminant, which learns from the last views what varies; half the cosines."""
        encoder = Encoder(self._frozen.spec, self._frozen.backbone, self._network.finished())
        features = Embedder(encoder).tuned_part(self._pixels)
        labels, weights, _ = self._guess(features)
        rows = np.concatenate([np.arange(len(labels)), *(own for own, _ in self._late_views)])
        centre = self._centre.cpu().numpy()
        x = centred(np.concatenate([features, *(own.cpu() for _, own in self._late_views)]), centre)
        head = unit(self._head.numpy(force=True))
        both = (
            discriminant(x, labels[rows], weights[rows], len(head)),
            Classifier(head, np.zeros(len(head), np.float32)),
        )
        classifier = blended(((part, 0.5) for part in both), x[: len(labels)])
        classifier.centre = centre
        return encoder, classifier, features, self._free
