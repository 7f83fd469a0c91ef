"""Named tensors on disk, as safetensors with a checksum. No pickle is ever read."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from dn2a._util.files import reading
from dn2a.errors import DN2AError


def raw_bytes(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data


def _checksum(tensors: Mapping[str, Tensor], notes: Any) -> int:
    checksum = zlib.crc32(json.dumps(notes).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(raw_bytes(tensors[name]), checksum)
    return checksum


def tensor_bytes(tensors: Mapping[str, Tensor], notes: Any = None) -> bytes:
    """The content of a file that holds `tensors` and any JSON `notes`."""
    plain = {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
    # One metadata key: safetensors writes several in an order that varies between processes.
    header = json.dumps({"notes": notes, "checksum": _checksum(plain, notes)})
    return safetensors.torch.save(plain, {"dn2a": header})


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    """The tensors and notes that `tensor_bytes` saved."""
    with reading(path), safetensors.safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        header = json.loads(file.metadata()["dn2a"])
        if header["checksum"] != _checksum(tensors, header["notes"]):
            raise DN2AError(f"{path} is damaged (its checksum does not match)")
    return tensors, header["notes"]
