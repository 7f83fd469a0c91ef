"""Finding out from the labelled images whether a flip, a turn or a colour changes the class."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate, layer_norm

from dn2a._util.arrays import Floats, Integers, sums_by, unit
from dn2a._util.hardware import autocast, pick_device
from dn2a.augment.domain_shift import Invariances
from dn2a.classify.auto import skill_across_domains
from dn2a.classify.examples import Examples
from dn2a.classify.linear import centred
from dn2a.networks.encoder import Encoder, as_planes

_SIZE = 84
_LEAST_LABELS = 3
_MOST_AGREEMENT = 0.1
_UPRIGHT = 0.08  # everyday things have an upper side, even where a turn confuses no two classes
_COLOUR_TELLS = 0.6


def find_invariances(encoder: Encoder, images: Tensor, labelled: Examples) -> Invariances:
    """`images` are the uint8 pixels of `labelled`, all of which have a label."""
    small, labels = encoder.resized(min(_SIZE, encoder.spec.image_size)), labelled.labels
    pixels = interpolate(images, small.spec.image_size, mode="bicubic", antialias=True)
    shown = pixels, pixels.flip(3), pixels.rot90(1, (2, 3))
    (plain, pooled), (flipped, _), (turned, pooled_turned) = (_look(small, own) for own in shown)
    upright = _agreement(pooled, pooled_turned, labels).mean() > _UPRIGHT
    by_colour, by_features = (
        skill_across_domains(centred(x), labels, np.ones(len(x), np.float32), labelled.domains)
        for x in (_colour_histograms(images), labelled.features)
    )
    return Invariances(
        flips=bool(_agreement(plain, flipped, labels).max() < _MOST_AGREEMENT),
        turns=bool(_agreement(plain, turned, labels).max() < _MOST_AGREEMENT and not upright),
        colours=by_colour <= max(_COLOUR_TELLS, by_features),
    )


@torch.no_grad()
def _look(encoder: Encoder, images: Tensor) -> tuple[Floats, Floats]:
    """What lies in which quarter of each picture, and pooled features, which hardly tell that."""
    device, layouts, pooled = pick_device(), [], []
    backbone: Any = encoder.to(device).backbone
    for batch in images.split(16):
        with autocast(device):
            last = backbone.forward_features(encoder.normalise(batch.to(device)))
            pooled.append(backbone.forward_head(last).float().cpu())
        planes = as_planes(last[0] if isinstance(last, list) else last, encoder).float()
        planes = layer_norm(planes.movedim(1, 3), planes.shape[1:2]).movedim(3, 1)
        quarters = adaptive_avg_pool2d(planes, 2).flatten(2)
        layouts.append((quarters - quarters.mean(dim=2, keepdim=True)).flatten(1).cpu())
    return torch.cat(layouts).numpy(), torch.cat(pooled).numpy()


def _agreement(before: Floats, after: Floats, labels: Integers) -> Floats:
    """For each class, the mean cosine between its images' moves; 1 where that cannot be told.

    Under a symmetry they move in unrelated directions. Arrows that are flipped all move alike.
    """
    centre, counts = (before + after).mean(axis=0) / 2, np.bincount(labels)
    moves = unit(unit(after - centre) - unit(before - centre))
    lengths = np.bincount(labels, np.square(moves).sum(axis=1))
    pairs = np.square(sums_by(labels, moves, len(counts))).sum(axis=1) - lengths
    known = (counts >= _LEAST_LABELS) & (lengths > 0)
    return np.where(known, pairs / (counts * (counts - 1)).clip(min=1), 1)


def _colour_histograms(images: Tensor) -> Floats:
    """The roots of the counts of 16 x 16 colours, whatever their brightness."""
    small = interpolate(images, 32, mode="bilinear", antialias=True)
    red, green, blue = small.flatten(2).float().unbind(dim=1)
    across, down = (
        (16 * opposed / (red + green + blue + 30) + 8.5).clamp(0, 15).long()
        for opposed in (red - green, (red + green) / 2 - blue)
    )
    counts = torch.zeros(len(red), 256).scatter_add_(1, 16 * across + down, torch.ones_like(red))
    return counts.sqrt().numpy()
