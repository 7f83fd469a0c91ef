"""Pillow's colour operations on uint8 N x 3 x H x W images, each image with its own amount."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad


def to_bytes(pixels: Tensor) -> Tensor:
    """Truncate floats from 0 to 255. A CPU does it in two steps three times as fast as in one."""
    return pixels.to(torch.int16).to(torch.uint8)


def _each(amount: Tensor) -> Tensor:
    return amount[:, None, None, None]


def _blend(base: Tensor | float, images: Tensor, factor: Tensor) -> Tensor:
    """Pillow's enhancement: `base` at factor 0, the image at 1, rounded."""
    blended = images.float().sub_(base).mul_(_each(factor)).add_(base + 0.5)
    return to_bytes(blended.clamp_(0, 255))


def luma(images: Tensor) -> Tensor:
    """Pillow's grey levels, N x 1 x H x W, as whole floats."""
    red, green, blue = images.float().split(1, dim=1)
    weighted = (red * 19595).add_(green, alpha=38470).add_(blue, alpha=7471)
    return weighted.add_(32768).div_(65536).floor_()


def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return to_bytes(images.float().mul_(_each(factor)).add_(0.5).clamp_(max=255))


def contrast(images: Tensor, factor: Tensor) -> Tensor:
    return _blend((luma(images).mean(dim=(2, 3), keepdim=True) + 0.5).floor(), images, factor)


def color(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(luma(images), images, factor)


def sharpness(images: Tensor, factor: Tensor) -> Tensor:
    wide = images.to(torch.int16)
    rows = (wide[:, :, :-2] + wide[:, :, 1:-1]).add_(wide[:, :, 2:])
    box = (
        (rows[..., :-2] + rows[..., 1:-1]).add_(rows[..., 2:]).add_(wide[..., 1:-1, 1:-1], alpha=4)
    )
    result = images.clone()  # Pillow's filter leaves the border alone
    result[..., 1:-1, 1:-1] = _blend(box.float().div_(13).round_(), images[..., 1:-1, 1:-1], factor)
    return result


def solarize(images: Tensor, threshold: Tensor) -> Tensor:
    """Invert the levels from `threshold` (0 to 256) up."""
    level = _each(threshold).ceil()
    # The sign bit, spread by the shift, is a mask; comparing bytes is much slower on a CPU.
    below_is_zero = ((level - 1).to(torch.int16) - images.to(torch.int16)) >> 15
    return images ^ below_is_zero.to(torch.uint8)


def posterize(images: Tensor, bits: Tensor) -> Tensor:
    """Keep the highest `floor(bits)` bits."""
    return images & (256 - 2 ** (8 - _each(bits).floor().clamp(max=8))).to(torch.uint8)


def autocontrast(images: Tensor, _amount: Tensor) -> Tensor:
    low = images.amin(dim=(2, 3), keepdim=True).float()
    span = images.amax(dim=(2, 3), keepdim=True) - low
    low, span = low * (span > 0), torch.where(span > 0, span, 255)
    # The small excess keeps exact quotients from being rounded down.
    return to_bytes(images.float().sub_(low - 1e-5 * span).mul_(255 / span))


def equalize(images: Tensor, _amount: Tensor) -> Tensor:
    levels = images.flatten(2).long()
    ones = torch.ones((), dtype=torch.int32, device=images.device).expand_as(levels)
    counts = ones.new_zeros(*images.shape[:2], 256).scatter_add_(2, levels, ones)
    brightest = images.flatten(2).amax(dim=2, keepdim=True).long()
    step = (levels.shape[2] - counts.gather(2, brightest)) // 255
    table = (counts.cumsum(dim=2) - counts + step // 2) // step.clamp(min=1)
    table = torch.where(step > 0, table.clamp(max=255), torch.arange(256, device=images.device))
    return table.to(torch.uint8).gather(2, levels).view_as(images)


def hue(images: Tensor, turn: Tensor) -> Tensor:
    """Rotate the HSV hue by a share of the circle."""
    pixels = images.float()
    red, green, blue = pixels.split(1, dim=1)
    value = pixels.amax(dim=1, keepdim=True)
    chroma = value - pixels.amin(dim=1, keepdim=True)
    scale = 1 / chroma.clamp(min=1)
    otherwise = torch.where(value == green, (blue - red) * scale + 2, (red - green) * scale + 4)
    sextant = torch.where(value == red, (green - blue) * scale, otherwise) + 6 * _each(turn)
    place = sextant + torch.arange(5, 0, -2, device=images.device)[:, None, None]
    place = place - (place / 6).floor_().mul_(6)
    return (value + 0.5 - chroma * torch.minimum(place, 4 - place).clamp_(0, 1)).to(torch.uint8)


def gaussian(pixels: Tensor, sigma: Tensor, radius: int) -> Tensor:
    """Blur float images with one standard deviation each."""
    count, channels, height, width = pixels.shape
    offsets = torch.arange(-radius, radius + 1, device=pixels.device)
    taps = torch.softmax(-0.5 * (offsets / sigma[:, None]) ** 2, dim=1)
    taps = taps[:, None].expand(-1, channels, -1).reshape(count * channels, 1, 1, -1)
    planes = pad(pixels, (radius,) * 4, mode="replicate").flatten(0, 1)[None]
    planes = conv2d(conv2d(planes, taps, groups=len(taps)), taps.transpose(2, 3), groups=len(taps))
    return planes.view(count, channels, height, width)
