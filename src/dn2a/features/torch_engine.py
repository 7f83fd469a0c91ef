"""Running an encoder's network in torch, on the best device."""

import copy
from functools import cached_property

import numpy as np
import timm
import torch
from torch import Tensor, nn

from dn2a._util.arrays import Floats
from dn2a._util.hardware import autocast, describe, pick_device, pick_dtype, use_fastest_attention
from dn2a.data.decoding import Pixels
from dn2a.networks.encoder import Encoder


class TorchEngine:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._device = encoder, pick_device(inference=True)
        self._arithmetic = self._device.type, pick_dtype(self._device)
        self.description = describe(self._device)
        in_one = 224**2 / encoder.spec.image_size**2
        on_cpu = self._device.type == "cpu"
        self.batch_size = min(max(int(in_one * (8 if on_cpu else 128)), 1), 128)
        # An image's features must not depend on its company, and kernels are chosen by shape: on a
        # GPU for any shape, on a CPU for small float32 work. Smaller batches are padded to this.
        self._least = min(int(in_one), self.batch_size) if on_cpu else self.batch_size
        self._least *= self._arithmetic != ("cpu", torch.bfloat16)

    @cached_property
    def _network(self) -> Encoder:
        network = copy.deepcopy(self._encoder).to(self._device).eval().requires_grad_(False)
        for module in network.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            if isinstance(module, nn.Conv2d | nn.Linear):
                module.to(self._arithmetic[1])  # once, instead of by autocast at every call
        use_fastest_attention(network, self._device, self._arithmetic[1])
        return network

    def recipe(self) -> object:
        """All that decides an image's features, once it is decoded."""
        return self._encoder.fingerprint(), timm.__version__, torch.__version__, self._arithmetic

    @torch.no_grad()
    def __call__(self, images: Pixels | Tensor) -> Floats:
        parts = []
        for batch in torch.as_tensor(images).split(self.batch_size):
            padding = batch.new_zeros(max(0, self._least - len(batch)), *batch.shape[1:])
            with autocast(self._device, self._arithmetic[1]):
                features = self._network(torch.cat([batch, padding]).to(self._device))
            parts.append(features[: len(batch)].float())
        return torch.cat(parts).cpu().numpy()

    def tuned_part(self, images: Pixels) -> Floats:
        assert self._encoder.tuned is not None
        engine, parts = TorchEngine(self._encoder.tuned), torch.from_numpy(images).split(100)
        return np.vstack([engine(self._encoder.shrunk(own)) for own in parts])
