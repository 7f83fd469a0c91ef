"""Choosing the device and the arithmetic."""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from dn2a._util.notices import warn
from dn2a.errors import DN2AError, unknown


def pick_device(inference: bool = False) -> torch.device:
    """This process's GPU if torch can use one, else the CPU. `DN2A_DEVICE` overrides it.

    Apple's GPU serves for inference only: training needs double precision, which it lacks.
    """
    kind = os.environ.get("DN2A_DEVICE") or _best_kind()
    if kind in ("cpu", "mps"):
        return torch.device(kind if inference else "cpu")
    if kind != "cuda":
        raise unknown("DN2A_DEVICE", kind, ["cpu", "cuda", "mps"])
    index = int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        raise DN2AError(f"GPU {index} is needed, but this machine has {torch.cuda.device_count()}")
    return torch.device("cuda", index)


@functools.cache
def _best_kind() -> str:
    if not torch.cuda.is_available():
        return "mps" if torch.backends.mps.is_available() else "cpu"
    major, minor = torch.cuda.get_device_capability(0)
    built_for = re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    if 10 * major + minor < min(map(int, built_for), default=0):
        warn(f"This torch was not built for the {torch.cuda.get_device_name(0)}; using the CPU.")
        return "cpu"
    return "cuda"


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
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device, dtype: torch.dtype | None = None) -> torch.autocast:
    halved = (dtype or pick_dtype(device)) == torch.bfloat16
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, halved)


def use_fastest_attention(network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    """In bfloat16 on a CPU, two plain matrix products take a third of the fused kernel's time."""
    for module in network.modules():
        if hasattr(module, "fused_attn") and (device.type, dtype) == ("cpu", torch.bfloat16):
            module.fused_attn = False  # type: ignore[assignment]


def describe(device: torch.device) -> str:
    """The hardware and arithmetic in a few words, for logs and result files."""
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    elif device.type == "mps":
        name = "Apple's GPU"
    else:
        name = f"{torch.get_num_threads()} CPU threads ({torch.backends.cpu.get_cpu_capability()})"
    return f"{name}, {str(pick_dtype(device)).removeprefix('torch.')}"


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's generators, and give the caller's state back afterwards."""
    device = pick_device()
    own = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=own, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for index in own:
            torch.cuda.default_generators[index].manual_seed(seed)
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
