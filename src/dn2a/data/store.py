"""The image store: every image decoded once, into one memory-mapped uint8 file."""

import mmap
import shutil
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dn2a._util.files import reading, replacing
from dn2a._util.pixel_rules import PixelRules
from dn2a.data.image_set import ImageSet
from dn2a.errors import DN2AError


def store_side(image_size: int, view_scale: float = 1.0) -> int:
    """Stored images are larger than views, so that small crops keep some detail."""
    return max(round(image_size * 8 / 7), min(int(1.5 * view_scale * image_size), 256))


def build_store(path: Path, images: ImageSet, side: int, rules: PixelRules) -> None:
    """Write the readable images' pixels in order, and note the others in `images.problems`."""
    needed, free = images.readable.sum() * 3 * side * side, shutil.disk_usage(path.parent).free
    if needed > free:
        raise DN2AError(
            f"the decoded images need {needed / 1e9:.1f} GB in {path.parent}, "
            f"which has {free / 1e9:.1f} GB free"
        )
    with replacing(path) as aside, aside.open("wb") as file:
        file.writelines(pixels.tobytes() for _, pixels in images.decoded(side, rules))
        images.report_unreadable()


def to_device(values: NDArray[np.generic], device: torch.device) -> Tensor:
    """Copy an array to a device without waiting for the device's earlier work."""
    tensor = torch.from_numpy(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


class ImageStore:
    """uint8 N x 3 x side x side images by row, from the GPU's memory where they fit in a third."""

    def __init__(self, path: Path, count: int, side: int, device: torch.device) -> None:
        with reading(path), path.open("rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self._pixels = np.frombuffer(self._map, np.uint8).reshape(count, 3, side, side)
        self._device = device
        self._resident: Tensor | None = None
        if device.type == "cuda" and self._pixels.nbytes < torch.cuda.mem_get_info(device)[0] / 3:
            self._resident = torch.empty(self._pixels.shape, dtype=torch.uint8, device=device)
            for start in range(0, count, 1024):
                self._resident[start : start + 1024] = torch.tensor(
                    self._pixels[start : start + 1024]
                )

    def close(self) -> None:
        """Windows cannot delete a file that is still mapped."""
        del self._pixels
        self._map.close()

    def __getitem__(self, rows: NDArray[np.int64]) -> Tensor:
        if self._resident is not None:
            return self._resident[to_device(rows, self._device)]
        images = self._pixels[rows]
        if hasattr(mmap, "MADV_DONTNEED") and self._pixels.nbytes > 2**29:
            # The pages stay in the system's cache, but no longer count against this process.
            self._map.madvise(mmap.MADV_DONTNEED)
        return to_device(images, self._device)
