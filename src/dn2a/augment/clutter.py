"""Clutter: another image showing through a view, as a background does in a photograph."""

import torch
from torch import Tensor

_STRONGEST = 0.45  # below a half, so that the view's own image stays the stronger one


def cluttered(views: Tensor, share: float, step: int = 1) -> Tensor:
    """Blend about `share` of the uint8 views, drawn by `torch.rand`, with that `step` rows up."""
    chosen, strength = torch.rand(2, len(views), 1, 1, 1, device=views.device)
    # Cut apart, so that it is no second object.
    others = views.roll((step, views.shape[2] // 3, views.shape[3] // 2), dims=(0, 2, 3))
    weight = _STRONGEST * strength.sqrt() * (chosen < share)
    return views.float().lerp_(others.float(), weight).round_().to(torch.uint8)
