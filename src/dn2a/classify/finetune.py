"""`finetune`: train the encoder and a linear classifier together on the labelled images."""

import copy
import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dn2a._util.arrays import Integers
from dn2a._util.hardware import autocast, pick_device, seeded
from dn2a._util.notices import progress
from dn2a._util.process import reusing_memory
from dn2a.augment import Views
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples
from dn2a.classify.probes import logistic
from dn2a.data.image_set import ImageSet
from dn2a.errors import DN2AError
from dn2a.features.embedder import Embedder
from dn2a.networks.encoder import Encoder
from dn2a.settings import FitSettings

_BYTES_HELD = 2**30  # more pixels than this are decoded anew for each batch


def finetune(
    start: Encoder, examples: Examples, images: ImageSet, settings: FitSettings
) -> tuple[Encoder, Classifier]:
    """A trained copy of the encoder, and its classifier.

    Starting from a fitted linear classifier keeps the first steps from damaging the encoder. The
    epoch is chosen on the validation images, or is the last where there are none.
    """
    encoder, device, first = copy.deepcopy(start), pick_device(), logistic(examples).as_tensors()
    training, judges = np.flatnonzero(examples.training), np.flatnonzero(examples.judges)
    labels, side, rules = examples.labels, encoder.spec.resize, encoder.spec.pixel_rules
    held = images.pixels(side, rules) if len(images) * 3 * side**2 < _BYTES_HELD else None

    def pixels(rows: Integers) -> Tensor:
        return torch.from_numpy(images[rows].pixels(side, rules) if held is None else held[rows])

    batches = math.ceil(len(training) / (settings.batch_size or 32))
    views = Views(encoder.spec.image_size, min_area=0.5, flip=settings.flip)
    # With a few labels, the paper's 1e-3 leaves a trained encoder worse than its linear probe.
    rate = settings.learning_rate or (1e-4 if settings.pretrained else 1e-3)
    steps, best = settings.epochs * batches, -1
    with seeded(settings.seed), reusing_memory(), progress("Fine-tuning", steps) as advance:
        linear = nn.Linear(encoder.width, examples.class_count)
        if settings.pretrained:
            linear.load_state_dict({"weight": first.weight, "bias": first.bias})
        network = nn.Sequential(encoder, linear).to(device)
        optimizer = torch.optim.SGD(network.parameters(), rate, momentum=0.9)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        for _ in range(settings.epochs):
            # A few labels give poor BatchNorm statistics, so trained ones are left as they are.
            network.train(not settings.pretrained)
            for rows in np.array_split(training[torch.randperm(len(training)).numpy()], batches):
                with autocast(device):
                    logits = network(views(pixels(rows).to(device))).float()
                loss = cross_entropy(logits, torch.from_numpy(labels[rows]).to(device))
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(network.parameters(), 5.0)
                optimizer.step()
                scheduler.step()
                advance(1)
            if not loss.isfinite():
                raise DN2AError("fine-tuning diverged; lower learning_rate")
            latest = Classifier(*(p.numpy(force=True).copy() for p in linear.parameters()))
            embedder, right = Embedder(encoder), 0
            for start_at in range(0, len(judges), 64):
                rows = judges[start_at : start_at + 64]
                features = embedder(encoder.centre_crop(pixels(rows)))
                right += (latest.predict(features) == labels[rows]).sum()
            if right >= best:
                best, kept, classifier = right, copy.deepcopy(encoder), latest
    return kept.cpu().eval(), classifier
