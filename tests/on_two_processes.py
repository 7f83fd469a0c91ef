"""Run by test_distributed.py under torchrun, and called by it alone for the reference."""

import sys

import torch
from safetensors.torch import save_file
from test_step import make_batch, make_step

from dn2a import distributed
from dn2a.methods import METHODS


def results():
    """Each method's gradients and buffers after one step on the same global batch."""
    found = {}
    for name in (*METHODS, "lonely", "cluttered"):
        changes = {"backbone": "vit_small_cpu", "head_norm": False, "learning_rate": 1e-6}
        changes["clutter"] = 0.8 * (name == "cluttered")
        if name == "byol":  # on CPUs, each process has its own BatchNorm statistics
            changes["output_norm"] = False
        step = make_step(name if name in METHODS else "dn2a", **changes)
        batch = make_batch(step, 0.5)
        if name == "lonely":  # no row of the second process has a mate, so none has a neighbour
            batch = batch._replace(domains=torch.tensor([0, 0, 0, 1, 1, 1, 2, 3, 4, 5, 6, 7]))
        own = torch.arange(12).chunk(distributed.world_size())[distributed.rank()]
        torch.manual_seed(0)
        step(batch._replace(images=batch.images[own], noise=batch.noise[:, own]))
        tensors = {key: p.grad for key, p in step.method.named_parameters() if p.grad is not None}
        tensors |= dict(step.method.named_buffers())
        found |= {
            f"{name}/{key}": tensor.detach().contiguous().clone() for key, tensor in tensors.items()
        }
    return found


if __name__ == "__main__":
    with distributed.joined():
        save_file(results(), f"{sys.argv[1]}/{distributed.rank()}.safetensors")
