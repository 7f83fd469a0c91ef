"""Working as one of several processes under torchrun. Alone, each function is a no-op."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from dn2a._util.hardware import pick_device


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


@contextmanager
def joined() -> Iterator[None]:
    """Join the other processes, if torchrun started this one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or dist.is_initialized():
        yield
        return
    device = pick_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # The others wait while the first process decodes the images, which can take hours.
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=6)
    )
    try:
        yield
    finally:
        dist.destroy_process_group()
        # Gloo's threads need the interpreter to free the last tensors, and abort if it has ended.
        time.sleep(0.5)


def anyone(flag: bool) -> bool:
    """Whether the flag is set in any process. Uses host memory, so no GPU waits for it."""
    if world_size() == 1:
        return flag
    votes = torch.tensor(int(flag))
    dist.all_reduce(votes)
    return bool(votes)


def wait_for_all() -> None:
    anyone(False)


def summed(tensor: Tensor) -> Tensor:
    """Replace a tensor by its sum over the processes."""
    if world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows) for _ in range(world_size())]
        dist.all_gather(parts, rows)
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        # Summed here and averaged by DistributedDataParallel, it equals one process's gradient.
        return own_part(summed(gradient.contiguous().clone()))


def gather(rows: Tensor) -> Tensor:
    """The rows of all processes in rank order, with gradients."""
    return rows if world_size() == 1 else _Gather.apply(rows.contiguous())


def own_part(rows: Tensor) -> Tensor:
    """This process's rows of the global batch."""
    return rows.chunk(world_size())[rank()]
