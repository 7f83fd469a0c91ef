"""Strong augmentation: section 3.3 and Table S-3 of the paper."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from dn2a.augment import photometric
from dn2a.augment.geometry import affine_coefficients, warp
from dn2a.augment.style import line_drawing
from dn2a.augment.views import Views, apply_where
from dn2a.settings import OPERATIONS

# In the order that `affine_coefficients` takes them; each is drawn from -limit to limit.
AFFINE = {"shear_x": 0.3, "shear_y": 0.3, "translate_x": 0.3, "translate_y": 0.3, "rotate": 30.0}

PHOTOMETRIC: dict[str, tuple[Callable[[Tensor, Tensor], Tensor], float, float]] = {
    "autocontrast": (photometric.autocontrast, 0, 1),
    "equalize": (photometric.equalize, 0, 1),
    "solarize": (photometric.solarize, 0, 256),
    "posterize": (photometric.posterize, 4, 9),  # 4 to 8 whole bits
    "contrast": (photometric.contrast, 0.05, 0.95),
    "brightness": (photometric.brightness, 0.05, 0.95),
    "color": (photometric.color, 0.05, 0.95),
    "sharpness": (photometric.sharpness, 0.05, 0.95),
}


class StrongAugment(Views):
    """A random crop and flip, then `count` different operations in random order.

    Each image gets its own crop, operations and magnitudes, applied in turn as Pillow would.

    Args:
        size: the side of the views.
        min_area: the smallest share of the image that a crop covers.
        flip: mirror half the views. Switch it off for text and digits.
        operations: the ones to draw from, by default the paper's fourteen.
        count: operations a view.
        edge_share: the share of views that are first turned into edge maps; none in the paper.
    """

    def __init__(
        self,
        size: int = 224,
        *,
        min_area: float = 0.2,
        flip: bool = True,
        operations: Sequence[str] = OPERATIONS,
        count: int = 5,
        edge_share: float = 0.0,
    ) -> None:
        if strangers := set(operations) - set(OPERATIONS):
            raise ValueError(f"unknown operations {sorted(strangers)}; choose from {OPERATIONS}")
        self.operations = tuple(dict.fromkeys(operations))
        self.count = min(count, len(self.operations))
        self.edge_share = edge_share
        extra_noise = len(self.operations) + self.count + (2 if edge_share else 0)
        super().__init__(size, min_area=min_area, flip=flip, extra_noise=extra_noise)

    def distort(self, images: Tensor, noise: Tensor) -> Tensor:
        if self.edge_share:
            images = apply_where(noise[:, -2] < self.edge_share, line_drawing, images, noise[:, -1])
        choices = len(self.operations)
        drawn = noise[:, :choices].argsort(dim=1)[:, : self.count]
        magnitudes = noise[:, choices : choices + self.count]
        uses = {
            name: drawn == (self.operations.index(name) if name in self.operations else -1)
            for name in (*AFFINE, *PHOTOMETRIC)
        }
        amounts = [uses[name] * (2 * magnitudes - 1) * limit for name, limit in AFFINE.items()]
        coefficients = affine_coefficients(torch.stack(amounts, dim=2), self.size)
        warped = torch.stack([uses[name] for name in AFFINE]).any(dim=0)

        for turn in range(self.count):
            images = apply_where(warped[:, turn], warp, images, coefficients[:, turn])
            for name, (operation, low, high) in PHOTOMETRIC.items():
                if name in self.operations:
                    amount = low + (high - low) * magnitudes[:, turn]
                    images = apply_where(uses[name][:, turn], operation, images, amount)
        return images
