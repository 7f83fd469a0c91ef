"""A copy of an encoder in which only the vectors learn: norms, biases and layer scales."""

import copy
from typing import Any

import torch
from timm.layers import PatchDropout
from torch import Tensor
from torch.func import functional_call

from dn2a._util.hardware import pick_dtype, use_fastest_attention
from dn2a.networks.encoder import USUAL_STRIDE, Encoder

_MOST_PATCHES = 60


class Tunable:
    """Runs wholly in the device's fastest arithmetic; `trained` holds the float32 vectors.

    The matrices need no gradients, which saves a third of each step.
    """

    def __init__(self, encoder: Encoder, size: int, device: torch.device) -> None:
        self._result = encoder.resized(size)
        self._device, self._dtype = device, pick_dtype(device)
        self._running = copy.deepcopy(self._result)
        self._any_size = self._running.accept_any_size()
        backbone: Any = self._running.to(device).backbone.eval().requires_grad_(False)
        self._backbone = backbone
        self.trained = {
            name: weights.detach().clone().requires_grad_()
            for name, weights in self._backbone.named_parameters()
            if weights.ndim == 1
        }
        self._backbone.to(self._dtype)
        use_fastest_attention(self._backbone, device, self._dtype)
        self._patch = encoder.patch_size
        if self._patch:
            self._backbone.patch_drop = PatchDropout(0, self._backbone.num_prefix_tokens)

    def size(self, scale: float) -> int:
        """The nearest to that share of its own size that the network takes."""
        own, step = self._result.spec.image_size, self._patch or USUAL_STRIDE
        # Small images have no detail to spare.
        return step * round(scale * own / step) if self._any_size and own >= 96 else own

    def __call__(self, images: Tensor, thinned: bool = False) -> Tensor:
        """If `thinned`, a transformer sees a random part of a large image's patches."""
        if self._patch:
            patches = (images.shape[-1] // self._patch) ** 2
            self._backbone.patch_drop.prob = max(0, 1 - _MOST_PATCHES / patches) * thinned
        pixels = self._running.normalise(images.to(self._device)).to(self._dtype)
        vectors = {name: vector.to(self._dtype) for name, vector in self.trained.items()}
        return functional_call(self._backbone, vectors, (pixels,)).float()

    def finished(self) -> Encoder:
        self._result.backbone.load_state_dict(self.trained, strict=False)
        return self._result
