"""Choosing the device and the arithmetic."""

import functools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from dn2a.errors import DN2AError, unknown


def pick_device() -> torch.device:
    """This process's GPU if there is one, else the CPU. `DN2A_DEVICE` overrides it."""
    kind = os.environ.get("DN2A_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda":
        raise unknown("DN2A_DEVICE", kind, ["cpu", "cuda"])
    index = int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        raise DN2AError(f"GPU {index} is needed, but this machine has {torch.cuda.device_count()}")
    return torch.device("cuda", index)


def pick_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the processor has instructions for it. `DN2A_PRECISION` overrides it."""
    dtypes = {"float32": torch.float32, "bfloat16": torch.bfloat16}
    if name := os.environ.get("DN2A_PRECISION"):
        if name not in dtypes:
            raise unknown("DN2A_PRECISION", name, dtypes)
        return dtypes[name]
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device, dtype: torch.dtype | None = None) -> torch.autocast:
    halved = (dtype or pick_dtype(device)) == torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16, enabled=halved)


def describe(device: torch.device) -> str:
    """The hardware and arithmetic in a few words, for logs and result files."""
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    else:
        name = f"{torch.get_num_threads()} CPU threads ({torch.backends.cpu.get_cpu_capability()})"
    return f"{name}, {str(pick_dtype(device)).removeprefix('torch.')}"


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's generators, and give the caller's state back afterwards."""
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=devices):
        torch.default_generator.manual_seed(seed)
        for device in devices:
            torch.cuda.default_generators[device].manual_seed(seed)
        yield


@contextmanager
def tuned_convolutions() -> Iterator[None]:
    """Let cuDNN try its algorithms for each shape, and give the caller's choice back afterwards."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


@functools.cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def single_core_threads(count: int) -> ThreadPoolExecutor:
    """A pool in whose threads each torch operation stays on one core."""
    openmp = _openmp()

    def limit() -> None:
        torch.get_num_threads()  # torch sets a thread's count at first use, so that comes first
        openmp.limit(limits=1)

    return ThreadPoolExecutor(count, initializer=limit)


def stacked(parts: Iterable[Tensor], rows: int) -> Tensor:
    """`torch.cat` of `rows` rows, filled in place: small parts that stay fragment the heap."""
    whole, start = torch.empty(0), 0
    for part in parts:
        if start == 0:
            whole = part.new_empty(rows, *part.shape[1:])
        whole[start : start + len(part)] = part
        start += len(part)
    return whole
