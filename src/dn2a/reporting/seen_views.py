"""Views as an encoder sees them."""

import torch
from torch import Tensor

from dn2a.augment import Views
from dn2a.augment.clutter import cluttered
from dn2a.networks.outlines import as_drawing


def views_as_seen(
    augment: Views, images: Tensor, count: int, outlines: bool, clutter: float
) -> Tensor:
    """N x count x 3 x H x W views; as drawings, if the encoder sees only outlines."""
    views = (augment(images) for _ in range(count))
    if clutter:
        views = (cluttered(view, clutter) for view in views)
    return torch.stack([as_drawing(view) if outlines else view for view in views], dim=1)
