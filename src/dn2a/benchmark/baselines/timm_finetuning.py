"""Fine-tuning on the labelled images, as a user of timm would do it in a given time."""

import math
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from PIL import Image
from timm.data import create_transform
from timm.optim import param_groups_layer_decay
from torch import nn
from torch.nn.functional import cross_entropy

from dn2a._util.arrays import Integers
from dn2a._util.hardware import autocast, pick_device, seeded
from dn2a._util.process import reusing_memory
from dn2a.classify.probes import logistic
from dn2a.classify.workspace import Workspace
from dn2a.features.embedder import Embedder

_SIZE, _BATCH, _RATE, _LAYER_DECAY = 112, 16, 1e-4, 0.8


def finetune(sources: Workspace, tests: Workspace, seconds: float, seed: int) -> Integers:
    """All weights, from a fitted regression: AdamW with layer decay, RandAugment, balanced batches.

    Images are halved where the network allows it, which buys four times the steps.
    """
    start, device = time.perf_counter(), pick_device()
    own = sources[sources.table.labelled]
    encoder = own.encoder.network().resized(min(_SIZE, own.encoder.spec.image_size))
    size, rules, embedder = encoder.spec.image_size, encoder.spec.pixel_rules, Embedder(encoder)
    first = logistic(Workspace(own.table, own.images, embedder.embed(own.images), encoder).examples)
    pictures = [Image.fromarray(p.transpose(1, 2, 0)) for p in own.images.pixels(2 * size, rules)]
    transform = create_transform(
        size, True, scale=(0.5, 1), auto_augment="rand-m7-mstd0.5-inc1", normalize=False
    )
    labels = torch.from_numpy(own.examples.labels)
    with seeded(seed), _seeded_python(seed), reusing_memory():
        head = nn.Linear(encoder.width, len(first.bias))
        head.load_state_dict(
            {"weight": torch.tensor(first.weight), "bias": torch.tensor(first.bias)}
        )
        network = nn.Sequential(encoder, head).to(device).eval()  # BatchNorm keeps its statistics
        groups = param_groups_layer_decay(encoder.backbone, 0.05, layer_decay=_LAYER_DECAY)
        optimizer = torch.optim.AdamW([*groups, {"params": head.parameters()}], fused=True)
        while (done := (time.perf_counter() - start) / seconds) < 1:
            factor = min(1, 10 * done) * (1 + math.cos(math.pi * done)) / 2
            for group in optimizer.param_groups:
                group["lr"] = _RATE * factor * group.get("lr_scale", 1)
            rows = torch.multinomial(1 / labels.bincount()[labels], _BATCH, replacement=True)
            views = torch.stack([transform(pictures[row]) for row in rows]).to(device)
            with autocast(device):
                logits = network(views).float()
            optimizer.zero_grad()
            cross_entropy(logits, labels[rows].to(device), label_smoothing=0.1).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
    features = torch.from_numpy(Embedder(encoder.cpu()).embed(tests.images))
    return head.cpu()(features).argmax(dim=1).numpy()


@contextmanager
def _seeded_python(seed: int) -> Iterator[None]:
    """timm's transforms draw from the shared generators."""
    before = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
