"""Named arrays or tensors on disk, as safetensors with a checksum. No pickle is ever read."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from dn2a._util.arrays import Array
from dn2a._util.files import reading
from dn2a.errors import DN2AError

if TYPE_CHECKING:
    from torch import Tensor


def as_array(values: Array) -> Array:
    """A contiguous NumPy array."""
    return np.asarray(values.numpy(force=True) if hasattr(values, "numpy") else values, order="C")


def _checksum(arrays: Mapping[str, Array], notes: Any) -> int:
    checksum = zlib.crc32(json.dumps(notes).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1), checksum)
    return checksum


def tensor_bytes(tensors: Mapping[str, Array], notes: Any = None) -> bytes:
    """The content of a file that holds `tensors` and any JSON `notes`."""
    arrays = {name: as_array(values) for name, values in tensors.items()}
    # One metadata key: safetensors writes several in an order that varies between processes.
    header = json.dumps({"notes": notes, "checksum": _checksum(arrays, notes)})
    return safetensors.numpy.save(arrays, {"dn2a": header})


def read_arrays(path: Path, content: bytes | None = None) -> tuple[dict[str, Array], Any]:
    """The arrays and notes that `tensor_bytes` saved. `content` is the file's, if it is at hand."""
    with reading(path):
        content = path.read_bytes() if content is None else content
        arrays = safetensors.numpy.load(content)
        metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        header = json.loads(metadata["__metadata__"]["dn2a"])
        if header["checksum"] != _checksum(arrays, header["notes"]):
            raise DN2AError(f"{path} is damaged (its checksum does not match)")
    return dict(sorted(arrays.items())), header["notes"]


def read_tensors(path: Path, content: bytes | None = None) -> tuple[dict[str, "Tensor"], Any]:
    import torch

    arrays, notes = read_arrays(path, content)
    return {name: torch.from_numpy(values) for name, values in arrays.items()}, notes
