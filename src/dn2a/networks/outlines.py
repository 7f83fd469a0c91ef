"""An image's outlines, which a photo shares with a drawing of the same thing."""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

_CELL = 4
_FAINT = 60  # grey levels across two pixels; weaker edges are not raised to full strength
_HISTOGRAM_SIDE, DIRECTIONS = 80, 8
_GRID = 16


def _edge_energy(pixels: Tensor) -> Tensor:
    """The squared gradient, alone and times cos 2θ and sin 2θ, without the border pixels."""
    across = (pixels[:, :, :, 2:] - pixels[:, :, :, :-2])[:, :, 1:-1]
    down = (pixels[:, :, 2:] - pixels[:, :, :-2])[:, :, :, 1:-1]
    xx, yy, xy = across**2, down**2, across * down
    if pixels.shape[1] > 1:
        # Averaged after squaring, so that an edge between equally bright colours counts.
        xx, yy, xy = (p.mean(dim=1, keepdim=True) for p in (xx, yy, xy))
    return torch.cat([xx + yy, xx - yy, 2 * xy], dim=1)


def _votes(planes: Tensor) -> Tensor:
    """An edge votes for those of the 8 directions that are within about 35° of its own."""
    angles = torch.arange(DIRECTIONS, device=planes.device) * (2 * math.pi / DIRECTIONS)
    votes = torch.stack([torch.full_like(angles, -0.3), angles.cos(), angles.sin()], dim=1)
    return (votes @ planes.flatten(2)).relu_().unflatten(2, planes.shape[2:])


def outlines(images: Tensor) -> Tensor:
    """N x 3 x H x W pixels, 0 to 255, to edge strength, alone and times cos 2θ and sin 2θ.

    The doubled angle is the same for an edge from dark to light as from light to dark. Strength
    is relative to that of the edges nearby.
    """
    planes = pad(_edge_energy(images.float()), (1, 1, 1, 1))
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
    blocks = avg_pool2d(avg_pool2d(_votes(planes), 2 * _CELL), 2, stride=1).sqrt()
    # Texture has all directions at once, and says more about the domain than about the shape.
    return (blocks - 0.7 * blocks.mean(dim=1, keepdim=True)).flatten(1)


def _in_cells(planes: Tensor) -> Tensor:
    """Means around each cell's centre, as matrix products, so that any size suits the grid."""
    for _ in range(2):
        length = planes.shape[3]
        places = (torch.arange(length, device=planes.device) + 0.5) * (_GRID / length)
        centres = torch.arange(_GRID, device=planes.device)[:, None] + 0.5
        weights = (1 - (places - centres).abs()).clamp(min=0)
        planes = (planes @ (weights / weights.sum(dim=1, keepdim=True)).T).transpose(2, 3)
    return planes


def cells(images: Tensor) -> Tensor:
    """N x 11 x 16 x 16: each cell's edge directions, its brightness and two colour differences."""
    pixels = images.float()
    energy = _edge_energy(pixels.mean(dim=1, keepdim=True))
    edges = _in_cells(_votes(energy * (energy[:, :1] + 1e-4).rsqrt())).float()
    nearby = avg_pool2d(edges.sum(dim=1, keepdim=True), 3, stride=1, padding=1) * 0.7
    edges = (edges / (nearby + _FAINT) + 0.01).sqrt()
    edges = edges - edges.mean(dim=1, keepdim=True)
    edges = edges * (edges.square().mean(dim=(1, 2, 3), keepdim=True) + 2e-4).rsqrt()
    red, green, blue = (_in_cells(pixels).float() / 64).unbind(dim=1)
    opposed = [(red + green + blue) / 3 - 3, 3 * (red - green), red + green - 2 * blue]
    return torch.cat([edges, torch.stack(opposed, dim=1)], dim=1)
