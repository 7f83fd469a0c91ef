"""The learning rate's course, in pretraining and in tuning."""

import math

import torch
from torch import Tensor


def schedule(progress: Tensor, warmup: float) -> Tensor:
    """The learning rate's factor: a linear rise over the share `warmup`, times a cosine."""
    factor = (1 + torch.cos(math.pi * progress)) / 2
    return factor * (0.01 + progress / warmup).clamp(max=1) if warmup else factor
