"""`finetune`: train the encoder and a linear classifier together on the labelled images."""

import copy
import math
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dn2a.augment import Views
from dn2a.classifiers.problem import Problem
from dn2a.console import progress
from dn2a.data.store import ImageStore, build_store
from dn2a.data.survey import Survey
from dn2a.errors import DN2AError
from dn2a.hardware import autocast, pick_device, pick_dtype, reusing_memory, seeded
from dn2a.head import Head
from dn2a.networks.encoder import Encoder
from dn2a.settings import FitSettings


def finetune(
    encoder: Encoder, start: Head, problem: Problem, files: Survey, settings: FitSettings
) -> Head:
    """Change `encoder` in place, and return its classifier.

    Starting from a fitted linear classifier keeps the first steps from damaging the encoder. The
    epoch is chosen on the validation images, or is the last where there are none.
    """
    rows, device = (problem.labels >= 0).numpy(), pick_device()
    with tempfile.TemporaryDirectory() as scratch, seeded(settings.seed), reusing_memory():
        path = Path(scratch, "store")
        build_store(path, files[rows], encoder.spec.resize, encoder.spec.intensity)
        store = ImageStore(path, int(rows.sum()), encoder.spec.resize, device)
        linear = nn.Linear(encoder.width, problem.class_count)
        if settings.pretrained:
            linear.load_state_dict({"weight": start.weight, "bias": start.bias})
        network = nn.Sequential(encoder, linear).to(device)
        labels = problem.labels[rows].to(device)
        _train(network, encoder, store, labels, problem.validation[rows], settings)
    network.cpu().eval()
    return Head(linear.weight.detach(), linear.bias.detach(), problem.class_count)


def _train(
    network: nn.Module,
    encoder: Encoder,
    store: ImageStore,
    labels: Tensor,
    validation: Tensor,
    settings: FitSettings,
) -> None:
    training, judges = np.flatnonzero(~validation), np.flatnonzero(validation)
    batches = math.ceil(len(training) / (settings.batch_size or 32))
    views = Views(encoder.spec.image_size, min_area=0.5, flip=settings.flip)
    # With a few labels, the paper's 1e-3 leaves a trained encoder worse than its linear probe.
    rate = settings.learning_rate or (1e-4 if settings.pretrained else 1e-3)
    optimizer = torch.optim.SGD(network.parameters(), rate, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.epochs * batches)
    precision = autocast(labels.device, pick_dtype(labels.device))
    best, kept = -1, None
    with progress("Fine-tuning", settings.epochs * batches) as advance:
        for _ in range(settings.epochs):
            # A few labels give poor BatchNorm statistics, so trained ones are left as they are.
            network.train(not settings.pretrained)
            for rows in np.array_split(training[torch.randperm(len(training)).numpy()], batches):
                with precision:
                    loss = cross_entropy(network(views(store[rows])).float(), labels[rows])
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(network.parameters(), 5.0)
                optimizer.step()
                scheduler.step()
                advance(1)
            if not loss.isfinite():
                raise DN2AError("fine-tuning diverged; lower learning_rate")
            if len(judges):
                right = 0
                with torch.no_grad(), precision:
                    for rows in np.array_split(judges, math.ceil(len(judges) / 64)):
                        guesses = network.eval()(encoder.centre_crop(store[rows])).argmax(dim=1)
                        right += int((guesses == labels[rows]).sum())
                if right >= best:
                    best, kept = right, copy.deepcopy(network.state_dict())
    if kept is not None:
        network.load_state_dict(kept)
