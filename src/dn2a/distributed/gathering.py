"""Gathering the processes' rows, with gradients."""

from typing import Any

import torch
from torch import Tensor


class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows) for _ in range(torch.distributed.get_world_size())]
        torch.distributed.all_gather(parts, rows)
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        # Summed here and averaged by DistributedDataParallel, it equals one process's gradient.
        torch.distributed.all_reduce(total := gradient.contiguous().clone())
        return total.chunk(torch.distributed.get_world_size())[torch.distributed.get_rank()]
