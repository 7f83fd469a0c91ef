"""Views in another style: edge maps, and amplitudes borrowed from other images."""

import torch
from torch import Tensor

from dn2a.augment.photometric import gaussian


def edges(images: Tensor) -> Tensor:
    """White edges on black: the gradient's length after a blur, scaled for each uint8 image."""
    grey = images.float().mean(dim=1, keepdim=True)
    smooth = gaussian(grey, torch.ones(len(grey), device=grey.device), radius=3).float()
    strength = torch.hypot(*torch.gradient(smooth, dim=(2, 3)))
    # At least a few grey levels, so that the noise of a flat image is not raised to edges.
    full = (0.5 * strength.amax(dim=(2, 3), keepdim=True)).clamp(min=2)
    return (255 * (strength / full).clamp(max=1)).to(torch.uint8).expand(-1, 3, -1, -1)


def line_drawing(images: Tensor, coin: Tensor) -> Tensor:
    """Edge maps, dark on white where `coin` is under a half."""
    lines = edges(images)
    return torch.where(coin[:, None, None, None] < 0.5, 255 - lines, lines)


def with_amplitude(spectra: Tensor, amplitude: Tensor, size: int) -> Tensor:
    """uint8 images with the phase of `spectra` (from `rfft2`) and another amplitude."""
    images = torch.fft.irfft2(torch.polar(amplitude, spectra.angle()), s=(size, size))
    return images.round().clamp(0, 255).to(torch.uint8)
