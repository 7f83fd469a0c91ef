"""The standard views of contrastive learning: colour jitter, greyscale and blur."""

import math
from collections.abc import Collection

import torch
from torch import Tensor

from dn2a.augment import photometric
from dn2a.augment.views import Views, apply_where

# Each with the amount that changes nothing, and how far from it to go.
_JITTER = (
    ("brightness", photometric.brightness, 1, 0.4),
    ("contrast", photometric.contrast, 1, 0.4),
    ("color", photometric.color, 1, 0.4),
    ("color", photometric.hue, 0, 0.1),
)


class StandardAugment(Views):
    """MoCo v2's views. The blur is 0.1 to 2 pixels at 224, and scales with `size`.

    `skip` may hold `brightness`, `contrast`, `color` (saturation, hue and greyscale) and
    `sharpness` (the blur).
    """

    def __init__(
        self,
        size: int = 224,
        *,
        min_area: float = 0.2,
        flip: bool = True,
        jitter: float = 1.0,
        skip: Collection[str] = (),
    ) -> None:
        super().__init__(size, min_area=min_area, flip=flip, extra_noise=12)
        self.jitter, self.skip = jitter, skip

    def distort(self, images: Tensor, noise: Tensor) -> Tensor:
        order, magnitudes = noise[:, :4].argsort(dim=1), noise[:, 4:8]
        jitter, grey, blur, sigma = noise[:, 8:].unbind(dim=1)
        for turn in range(len(_JITTER)):
            for index, (name, operation, neutral, reach) in enumerate(_JITTER):
                chosen = (jitter < 0.8 * (name not in self.skip)) & (order[:, turn] == index)
                amount = neutral + self.jitter * reach * (2 * magnitudes[:, index] - 1)
                images = apply_where(chosen, operation, images, amount)
        greyed = grey < 0.2 * ("color" not in self.skip)
        blurred = blur < 0.5 * ("sharpness" not in self.skip)
        images = apply_where(greyed, photometric.color, images, torch.zeros_like(grey))
        return apply_where(blurred, self._blur, images, (0.1 + 1.9 * sigma) * self.size / 224)

    def _blur(self, images: Tensor, sigma: Tensor) -> Tensor:
        radius = math.ceil(6 * self.size / 224)
        return photometric.gaussian(images.float(), sigma, radius).add_(0.5).to(torch.uint8)
