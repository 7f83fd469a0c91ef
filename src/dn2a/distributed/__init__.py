"""Working as one of several processes under torchrun.

Alone, each function is a no-op, and torch is not imported.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import numpy as np

from dn2a._util.arrays import Array


def _group() -> Any:
    """`torch.distributed`, if this process has joined others."""
    if "torch" not in sys.modules:
        return None
    import torch.distributed

    return torch.distributed if torch.distributed.is_initialized() else None


def rank() -> int:
    return 0 if (group := _group()) is None else int(group.get_rank())


def world_size() -> int:
    return 1 if (group := _group()) is None else int(group.get_world_size())


@contextmanager
def joined() -> Iterator[None]:
    """Join the other processes, if torchrun started this one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or _group():
        yield
        return
    import torch

    from dn2a._util.hardware import pick_device

    device = pick_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # The others wait while the first process decodes the images, which can take hours.
    torch.distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=6)
    )
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()
        # Gloo's threads need the interpreter to free the last tensors, and abort if it has ended.
        time.sleep(0.5)


def summed(values: Array) -> Array:
    """Replace a tensor or a NumPy array by its sum over the processes."""
    if world_size() > 1:
        import torch

        torch.distributed.all_reduce(torch.as_tensor(values))
    return values


def anyone(flag: bool) -> bool:
    """Whether the flag is set in any process. Uses host memory, so no GPU waits for it."""
    return bool(summed(np.array([int(flag)]))[0])


def wait_for_all() -> None:
    anyone(False)


def gather(rows: Array) -> Array:
    """The rows of all processes in rank order, with gradients."""
    if world_size() == 1:
        return rows
    from dn2a.distributed.gathering import Gather

    return Gather.apply(rows.contiguous())


def own_part(rows: Array) -> Array:
    """This process's rows of the global batch."""
    return rows.chunk(world_size())[rank()]
