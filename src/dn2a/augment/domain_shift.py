"""Views that mimic a change of domain: another scale, sharpness, stain and lighting."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, interpolate, pad

_LEAST_ZOOM, _MOST_ZOOM = 0.6, 1.4
_WHERE_COLOUR_MATTERS = 0.25  # of the usual change


class Invariances(NamedTuple):
    """Which changes leave an image's class as it is."""

    flips: bool
    turns: bool
    colours: bool

    def __str__(self) -> str:
        used = [
            name for name, free in zip(("flips", "turns", "new colours"), self, strict=True) if free
        ]
        return f"with {', '.join(used)}" if used else "without flips, turns or new colours"


def _signed(count: int, *shape: int) -> Tensor:
    return 2 * torch.rand(count, *shape) - 1


def _chosen(count: int, chance: float) -> Tensor:
    return torch.rand(count, 1, 1, 1) < chance


def _moved(images: Tensor, size: int, free: Invariances) -> Tensor:
    count = len(images)
    zoom = _LEAST_ZOOM * (_MOST_ZOOM / _LEAST_ZOOM) ** torch.rand(count)
    stretch, angle = 1.2 ** _signed(count), _signed(count) * (math.pi if free.turns else 0.2)
    if free.turns:  # half by right angles, which keep a picture's frame and its pixel grid
        square = (angle * 2 / math.pi).round() * math.pi / 2
        angle = angle.where(_signed(count) < 0, square)
    across = stretch / zoom * (_signed(count).sign() if free.flips else 1)
    down, cos, sin = 1 / stretch / zoom, angle.cos(), angle.sin()
    x, y = 0.15 * _signed(2, count)
    maps = torch.stack([cos * across, -sin * down, x, sin * across, cos * down, y], dim=1)
    grids = affine_grid(maps.view(count, 2, 3), [count, 3, size, size], align_corners=False)

    # Three views in ten come from a camera with fewer pixels.
    detail = torch.where(torch.rand(count) < 0.7, 1.3, 0.3 + 0.7 * torch.rand(count))
    sides = (size * zoom * detail).int().clamp(min=min(size, 16)).tolist()
    # A mirrored margin would show another class where a flip or a turn changes it.
    margin = "reflection" if free.flips and free.turns else "border"
    views = []
    for image, grid, side in zip(images.split(1), grids.split(1), sides, strict=True):
        source = interpolate(image, side, mode="bilinear", antialias=True) / 255
        views.append(grid_sample(source, grid, padding_mode=margin, align_corners=False))
    return torch.cat(views)


def _recoloured(views: Tensor, free: Invariances) -> Tensor:
    count, amount = len(views), 1 if free.colours else _WHERE_COLOUR_MATTERS

    def signed(channels: int = 1) -> Tensor:
        return amount * _signed(count, channels, 1, 1)

    mean = views.mean(dim=(2, 3), keepdim=True)
    mixing = torch.eye(3) + 0.25 * amount * torch.randn(count, 3, 3)
    views = (mixing @ (views - mean).flatten(2)).view_as(views) * 1.5 ** signed()
    views = views + mean + 0.1 * signed() + 0.12 * signed(3)
    grey = views.mean(dim=1, keepdim=True)
    views = grey + (views - grey) * 1.6 ** signed() * ~_chosen(count, 0.1 * free.colours)
    return views.clamp(1e-3, 1) ** 1.6 ** signed()


def domain_shifted(images: Tensor, size: int, free: Invariances) -> Tensor:
    """uint8 N x 3 x H x W images on the host to N x 3 x size x size floats from 0 to 255."""
    count, plain = len(images), _moved(images, size, free)
    views = _recoloured(plain, free)
    blurred = avg_pool2d(pad(views, (1, 1, 1, 1), mode="replicate"), 3, stride=1)
    views += (blurred - views) * _signed(count, 1, 1, 1) * _chosen(count, 0.5)  # or sharpened
    views += torch.randn_like(views) * 0.05 * torch.rand(count, 1, 1, 1) * _chosen(count, 0.3)
    return 255 * torch.where(_chosen(count, 0.15), plain, views.clamp(0, 1))
