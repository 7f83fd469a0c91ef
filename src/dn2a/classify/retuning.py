"""Tuning a model's tuned copy further, on a new domain's images.

As in SHOT (Liang et al., ICML 2020) the classifier stays fixed and the features move to it, so the
classes that the new domain lacks keep their places.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from dn2a._util.arrays import Floats, unit
from dn2a._util.hardware import seeded
from dn2a._util.notices import progress
from dn2a._util.process import reusing_memory
from dn2a.augment.domain_shift import Invariances
from dn2a.classify.adaptation import NewDomain
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples
from dn2a.classify.tuning_images import choose_images, surest
from dn2a.classify.tuning_steps import Trainer
from dn2a.data.image_set import ImageSet
from dn2a.networks.encoder import Encoder
from dn2a.settings import AdaptSettings

_KEPT_SHARES = (0.5, 0.6, 0.7, 0.8)  # of the guesses, in each quarter of the steps
_SHARPNESS = 3


class _FixedHead(nn.Module):
    """The part of a classifier that reads the tuned copy, with the mean say of the other part."""

    weight: Tensor
    bias: Tensor
    centre: Tensor

    def __init__(self, classifier: Classifier, features: Floats) -> None:
        super().__init__()
        frozen, tuned = np.hsplit(classifier.weight, 2)
        bias = classifier.bias + frozen @ np.hsplit(classifier.inputs(features), 2)[0].mean(axis=0)
        for name, value in {"weight": tuned, "bias": bias, "centre": classifier.centre[1]}.items():
            self.register_buffer(name, torch.tensor(value, dtype=torch.float32))

    def forward(self, features: Tensor) -> Tensor:
        logits = normalize(features - self.centre) @ self.weight.T + self.bias
        # An adapted classifier has another scale than a fitted one.
        return _SHARPNESS * logits / logits.detach().std(dim=1, correction=0).mean().clamp(min=1e-6)


def retune(
    encoder: Encoder,
    classifier: Classifier,
    invariances: Invariances,
    examples: Examples,
    images: ImageSet,
    settings: AdaptSettings,
) -> Encoder:
    assert encoder.tuned is not None
    rows, spec = choose_images(examples, settings.seed)[0], encoder.spec
    pixels = torch.from_numpy(images[rows].pixels(spec.image_size, spec.pixel_rules))
    some, steps = examples.subset(rows), settings.tuning_steps
    frozen, tuned = np.hsplit(some.features, 2)
    memory, given = np.zeros_like(tuned), some.labels >= 0
    with seeded(settings.seed), reusing_memory(), progress("Tuning", steps) as advance:
        trainer = Trainer(encoder.tuned, pixels, invariances, steps, advance)
        trainer.begin(_FixedHead(classifier, some.features))
        for quarter, share in enumerate(_KEPT_SHARES):
            memory = unit(unit(trainer.embed(change=quarter) if quarter else tuned) + memory / 2)
            domain = NewDomain(classifier, np.hstack([frozen, memory]), some.groups)
            beliefs = domain.beliefs(some.labels)
            guesses = beliefs.argmax(axis=1)
            chosen = surest(guesses, beliefs.max(axis=1), some.domains, ~given, share)
            trainer.teach(guesses, given, chosen, some.domains)
            trainer.train_until((quarter + 1) / len(_KEPT_SHARES))
    return Encoder(spec, encoder.backbone, trainer.network.finished())
