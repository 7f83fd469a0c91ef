"""An image's outlines, which a photo shares with a drawing of the same thing."""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

_CELL = 4
_FAINT = 60  # grey levels across two pixels; weaker edges are not raised to full strength
_HISTOGRAM_SIDE, _DIRECTIONS = 80, 8


def outlines(images: Tensor) -> Tensor:
    """N x 3 x H x W pixels, 0 to 255, to edge strength, alone and times cos 2θ and sin 2θ.

    The doubled angle is the same for an edge from dark to light as from light to dark. Strength
    is relative to that of the edges nearby.
    """
    pixels = images.float()
    across = (pixels[:, :, :, 2:] - pixels[:, :, :, :-2])[:, :, 1:-1]
    down = (pixels[:, :, 2:] - pixels[:, :, :-2])[:, :, :, 1:-1]
    # Averaged over the colours after squaring, so that an edge between equally bright ones counts.
    xx, yy, xy = (p.mean(dim=1, keepdim=True) for p in (across**2, down**2, across * down))
    planes = pad(torch.cat([xx + yy, xx - yy, 2 * xy], dim=1), (1, 1, 1, 1))
    strength = (planes[:, :1] + 1e-4).sqrt()
    nearby = avg_pool2d(avg_pool2d(strength, _CELL), 3, stride=1, padding=1)
    return planes / (strength * (interpolate(nearby, strength.shape[2:]) + _FAINT))


def as_drawing(images: Tensor) -> Tensor:
    """The strength of the outlines as uint8 pictures, dark on white."""
    strength = outlines(images)[:, :1].clamp(max=1)
    return (255 * (1 - strength)).to(torch.uint8).expand(-1, 3, -1, -1)


def direction_histograms(images: Tensor) -> Tensor:
    """N x 648: how much edge runs in each of 8 directions in each cell of a 9 x 9 grid.

    After Dalal and Triggs (2005), histograms of oriented gradients.
    """
    planes = outlines(interpolate(images.float(), _HISTOGRAM_SIDE, mode="bilinear", antialias=True))
    angles = torch.arange(_DIRECTIONS, device=images.device) * (2 * math.pi / _DIRECTIONS)
    # An edge votes for the directions within about 35° of its own.
    votes = torch.stack([torch.full_like(angles, -0.3), angles.cos(), angles.sin()], dim=1)
    planes = (votes @ planes.flatten(2)).relu_().unflatten(2, planes.shape[2:])
    cells = avg_pool2d(avg_pool2d(planes, 2 * _CELL), 2, stride=1).sqrt()
    # Texture has all directions at once, and says more about the domain than about the shape.
    return (cells - 0.7 * cells.mean(dim=1, keepdim=True)).flatten(1)
