"""Projection and prediction heads."""

import itertools

from torch import nn


def mlp(*sizes: int, norm: bool) -> nn.Sequential:
    """Linear layers of the given sizes, with ReLU between them, after BatchNorm if `norm`."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes[:-1]):
        layers.append(nn.Linear(inputs, outputs, bias=not norm))
        layers += [nn.BatchNorm1d(outputs), nn.ReLU()] if norm else [nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(sizes[-2], sizes[-1]))
