"""What all augmentations share: the crop, their random numbers, and per-image choices."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from dn2a._util.hardware import single_core_threads
from dn2a.augment.geometry import CROP_NOISE, crop_boxes, resized_crop

_PIXELS_A_THREAD = 2**19


def _is_eager_cpu(images: Tensor) -> bool:
    return images.device.type == "cpu" and not torch.compiler.is_compiling()


def _piece(images: Tensor) -> int:
    """How many images to work on at once. On a CPU, as many as stay in its cache."""
    if not _is_eager_cpu(images):
        return max(1, len(images))
    return max(1, 2**18 // (images.shape[2] * images.shape[3]))


def apply_where(
    chosen: Tensor, operation: Callable[..., Tensor], images: Tensor, *parameters: Tensor
) -> Tensor:
    """Apply `operation` to the chosen images, with their rows of `parameters`. May reuse `images`.

    A CPU saves arithmetic by working on those images alone. A GPU or a compiler needs fixed
    shapes, so there all are computed and the chosen ones kept.
    """
    if not _is_eager_cpu(images):
        return torch.where(chosen[:, None, None, None], operation(images, *parameters), images)
    for rows in chosen.nonzero()[:, 0].split(_piece(images)):
        if len(rows):
            arguments = (tensor.index_select(0, rows) for tensor in (images, *parameters))
            # NumPy copies whole images at once.
            images.numpy()[rows.numpy()] = operation(*arguments).numpy()
    return images


class Views(nn.Module):
    """A random resized crop and flip. Subclasses add distortions.

    A view is a function of its image and one row of `noise_size` uniform numbers, so the same
    noise gives the same view in any batch and any process.
    """

    def __init__(
        self, size: int = 224, *, min_area: float = 0.2, flip: bool = True, extra_noise: int = 0
    ) -> None:
        super().__init__()
        self.size, self.min_area, self.flip = size, min_area, flip
        self.noise_size = CROP_NOISE + extra_noise

    def forward(self, images: Tensor, noise: Tensor | None = None) -> Tensor:
        """uint8 N x 3 x H x W to uint8 N x 3 x size x size. `noise` defaults to `torch.rand`."""
        if images.dtype != torch.uint8 or images.ndim != 4 or images.shape[1] != 3:
            raise ValueError(f"need uint8 N x 3 x H x W images, not {images.dtype} {images.shape}")
        if noise is None:
            noise = torch.rand(len(images), self.noise_size, device=images.device)
        views = images.new_empty(len(images), 3, self.size, self.size)
        threads = (
            torch.get_num_threads() if _is_eager_cpu(images) and not views.is_inference() else 1
        )
        threads = min(threads, len(images) * self.size**2 // _PIXELS_A_THREAD)
        if threads < 2:
            return self._fill(views, images, noise)
        # Whole images to a core: sharing each small operation between cores gains nothing.
        with single_core_threads(threads) as pool:
            list(pool.map(self._fill, *(part.chunk(threads) for part in (views, images, noise))))
        return views

    def _fill(self, views: Tensor, images: Tensor, noise: Tensor) -> Tensor:
        """Returns the views; on a CPU they are made in place, in `views`."""
        aspect, piece = images.shape[3] / images.shape[2], _piece(images)
        with torch.autocast("cuda" if images.is_cuda else "cpu", enabled=False):
            boxes = crop_boxes(noise[:, :CROP_NOISE], self.min_area, aspect, self.flip)
            for start in range(0, len(images), piece):
                rows = slice(start, start + piece)
                views[rows] = resized_crop(images[rows], boxes[rows], self.size)
            return self.distort(views, noise[:, CROP_NOISE:])

    def distort(self, images: Tensor, noise: Tensor) -> Tensor:
        return images
