"""Crops and affine maps of uint8 N x 3 x H x W images, each image with its own parameters."""

import math

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from dn2a.augment.photometric import to_bytes

GREY = 128
_ATTEMPTS = 10
CROP_NOISE = 2 * _ATTEMPTS + 3


def crop_boxes(noise: Tensor, min_area: float, aspect: float, flip: bool) -> Tensor:
    """N x 4 boxes: centre x, centre y (-1 to 1), width (negative flips) and height (shares).

    As in torchvision, the first of ten drawn shapes that fits is taken.
    """
    area = min_area + (1 - min_area) * noise[:, :_ATTEMPTS]
    ratio = torch.exp((2 * noise[:, _ATTEMPTS:-3] - 1) * math.log(4 / 3)) / aspect
    widths, heights = (area * ratio).sqrt(), (area / ratio).sqrt()
    first = ((widths <= 1) & (heights <= 1)).float().argmax(dim=1, keepdim=True)
    width, height = (sides.gather(1, first)[:, 0].clamp(max=1) for sides in (widths, heights))
    x, y = (2 * noise[:, -3] - 1) * (1 - width), (2 * noise[:, -2] - 1) * (1 - height)
    if flip:
        width = torch.where(noise[:, -1] < 0.5, -width, width)
    return torch.stack([x, y, width, height], dim=1)


def _taps(centre: Tensor, extent: Tensor, length: int, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis, N x size each: the pixels before and after, and the latter's weight."""
    steps = (2 * torch.arange(size, device=centre.device) + 1) / size - 1
    places = ((centre[:, None] + extent[:, None] * steps + 1) * length - 1) / 2
    before = places.clamp_(0, length - 1).long()
    return before, (before + 1).clamp(max=length - 1), places - before


def resized_crop(images: Tensor, boxes: Tensor, size: int) -> Tensor:
    """Sample each image's box at size x size, bilinearly: first whole rows, then columns."""
    if max(images.shape[2:]) > 2 * size:  # bilinear sampling alone would alias
        smaller = [min(side, 2 * size) for side in images.shape[2:]]
        images = interpolate(images.float(), smaller, mode="bilinear", antialias=True)
    count, channels, height, width = images.shape
    *lines, weight = _taps(boxes[:, 1], boxes[:, 3], height, size)
    planes = height * torch.arange(count * channels, device=images.device).view(count, channels, 1)
    all_lines = images.reshape(-1, width)
    above, below = (all_lines.index_select(0, (planes + own[:, None]).flatten()) for own in lines)
    shape = count, channels, size, width
    rows = above.view(shape).float().lerp_(below.view(shape).float(), weight[:, None, :, None])

    *columns, weight = _taps(boxes[:, 0], boxes[:, 2], width, size)
    left, right = (
        rows.gather(3, own[:, None, None].expand(-1, channels, size, -1)) for own in columns
    )
    return to_bytes(left.lerp_(right, weight[:, None, None]).add_(0.5))


def affine_coefficients(amounts: Tensor, size: int) -> Tensor:
    """Pillow's six output-to-input coefficients, in the last dimension.

    `amounts` ends in shear x, shear y, translation x and y (shares of the side) and degrees
    anticlockwise, of which at most one is not zero.
    """
    shear_x, shear_y, shift_x, shift_y, degrees = amounts.unbind(dim=-1)
    cos, sin = torch.cos(degrees * (math.pi / 180)), torch.sin(degrees * (math.pi / 180))
    x = [cos, shear_x - sin, size * (shift_x + (1 - cos + sin) / 2)]
    y = [shear_y + sin, cos, size * (shift_y + (1 - cos - sin) / 2)]
    return torch.stack(x + y, dim=-1)


def warp(images: Tensor, coefficients: Tensor) -> Tensor:
    """Pillow's affine transform of square images: nearest pixel, grey outside."""
    count, channels, size, _ = images.shape
    centres = torch.arange(size, device=images.device) + 0.5

    def source(terms: Tensor) -> Tensor:
        along, down, offset = terms[:, :, None, None].unbind(dim=1)
        # Whatever falls outside lands on a grey border one pixel wide.
        return (along * centres + (down * centres[:, None] + offset + 1)).clamp_(0, size + 1).int()

    index = source(coefficients[:, :3]).add_(source(coefficients[:, 3:]), alpha=size + 2).long()
    bordered = pad(images, (1, 1, 1, 1), value=GREY).flatten(2)
    return bordered.gather(2, index.view(count, 1, -1).expand(-1, channels, -1)).view_as(images)
