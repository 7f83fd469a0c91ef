"""The training steps of tuning: an encoder's norms and biases learn from domain-shifted views."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate, normalize

from dn2a._util.arrays import Floats, Integers, Mask
from dn2a._util.hardware import pick_device
from dn2a.augment.domain_shift import Invariances, domain_shifted
from dn2a.classify.tuning_images import even_chances
from dn2a.networks.encoder import Encoder
from dn2a.networks.schedule import schedule
from dn2a.networks.tunable import Tunable

TUNED_SIZE = 126
_VIEW_SCALES, _GUESSING_SCALE = (6 / 9, 7 / 9, 8 / 9, 1, 10 / 9), 7 / 9
_BATCH, _LABELLED = 16, 5
_RATE, _HEAD_RATE, _WARM_UP = 2.5e-3, 3e-3, 0.08
_LATE = 0.75


class CosineHead(nn.Module):
    """Scores unit features by their cosine to each class, about a running centre."""

    centre: Tensor

    def __init__(self, centre: Floats, directions: Floats) -> None:
        super().__init__()
        self.register_buffer("centre", torch.tensor(centre))
        self.directions = nn.Parameter(torch.tensor(directions))

    def cosines(self, features: Tensor) -> Tensor:
        return normalize(features - self.centre) @ normalize(self.directions).T

    def forward(self, features: Tensor) -> Tensor:
        self.centre = self.centre.lerp(features.detach().mean(dim=0), 0.1)
        return 10 * self.cosines(features)


class Trainer:
    """Trains a small copy of `encoder`. `late_views` are the last steps' rows and features."""

    def __init__(
        self,
        encoder: Encoder,
        pixels: Tensor,
        invariances: Invariances,
        steps: int,
        advance: Callable[[int], None],
    ) -> None:
        self.pixels, self.invariances, self.device = pixels, invariances, pick_device()
        self.network = Tunable(encoder, min(TUNED_SIZE, encoder.spec.image_size), self.device)
        self.late_views: list[tuple[Tensor, Tensor]] = []
        self._steps, self._step, self._advance = steps, 0, advance

    def begin(self, head: CosineHead) -> None:
        self._head = head.to(self.device)
        groups = [{"params": own} for own in (self.network.trained.values(), head.parameters())]
        self._optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)

    def teach(self, targets: Integers, labelled: Mask, guessed: Mask, domains: Integers) -> None:
        """From now on a batch is of labelled images, and of guessed ones if there are any."""
        self._targets = torch.from_numpy(targets)
        self._labelled, self._guessed = (
            torch.from_numpy(even_chances(own, targets, domains)) for own in (labelled, guessed)
        )

    @torch.no_grad()
    def embed(self, rows: Mask | None = None, change: int = 0) -> Floats:
        """Small and so quick; flipped and turned by `change`, where that is harmless."""
        size, free, parts = self.network.size(_GUESSING_SCALE), self.invariances, []
        pixels = self.pixels if rows is None else self.pixels[torch.tensor(rows)]
        for batch in pixels.split(_BATCH):
            batch = interpolate(batch, size, mode="bicubic", antialias=True)
            batch = batch.flip(3) if free.flips and change % 2 else batch
            parts.append(self.network(batch.rot90(change * free.turns, (2, 3))).cpu())
        return np.concatenate(parts)

    @torch.no_grad()
    def embed_views(self, rows: Integers) -> Tensor:
        """Unit features of those images, as if they came from a new domain."""
        size, parts = self.network.size(1), self.pixels[torch.tensor(rows)].split(_BATCH)
        views = (domain_shifted(part, size, self.invariances) for part in parts)
        return normalize(torch.cat([self.network(own) for own in views]))

    def train_until(self, share: float) -> None:
        while self._step < math.ceil(share * self._steps):
            rows = torch.multinomial(self._labelled, _BATCH, replacement=True)
            if self._guessed.any():
                rows[_LABELLED:] = torch.multinomial(self._guessed, _BATCH - _LABELLED, True)
            size = self.network.size(_VIEW_SCALES[self._step % len(_VIEW_SCALES)])
            views = domain_shifted(self.pixels[rows], size, self.invariances)
            features = normalize(self.network(views, thinned=True))
            factor = float(schedule(torch.tensor(self._step / self._steps), _WARM_UP))
            for group, rate in zip(self._optimizer.param_groups, (_RATE, _HEAD_RATE), strict=True):
                group["lr"] = rate * factor
            self._optimizer.zero_grad()
            targets = self._targets[rows].to(self.device)
            cross_entropy(self._head(features), targets, label_smoothing=0.1).backward()
            nn.utils.clip_grad_norm_(self.network.trained.values(), 1.0, foreach=True)
            self._optimizer.step()
            self._step += 1
            if self._step > _LATE * self._steps:
                self.late_views.append((rows, features.detach()))
            self._advance(1)
