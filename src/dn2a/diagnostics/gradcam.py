"""Grad-CAM (Selvaraju et al., 2017) for convolutional and transformer encoders."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from dn2a.networks.encoder import Encoder, as_planes


def gradcam(encoder: Encoder, images: Tensor, score: Callable[[Tensor], Tensor]) -> Tensor:
    """N x size x size maps from 0 to 1 of what raises `score`, a function of N x D features.

    A convolutional encoder is read at its last feature map. A transformer is read where its last
    block begins, since after it the patches no longer reach the class token.
    """
    backbone: Any = encoder.eval().backbone
    captured = []

    def capture(_module: object, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        # Of several branches, as in CrossViT, the first has the finest patches.
        first, *others = inputs[0] if isinstance(inputs[0], list) else [inputs[0]]
        captured.append(first.detach().requires_grad_())
        return ([captured[0], *others] if others else captured[0], *inputs[1:])

    with torch.no_grad():
        last = backbone.forward_features(encoder.normalise(images))
    if hasattr(backbone, "blocks") and (isinstance(last, list) or last.ndim == 3):
        with backbone.blocks[-1].register_forward_pre_hook(capture):
            features = encoder(images)
    else:
        features = backbone.forward_head(*capture(None, (last,)))
    activations = captured[0]
    (gradients,) = torch.autograd.grad(score(features).sum(), activations)

    weights = as_planes(gradients, encoder).mean(dim=(2, 3), keepdim=True)
    maps = (weights * as_planes(activations.detach(), encoder)).sum(dim=1, keepdim=True).relu()
    maps = interpolate(maps, images.shape[-1], mode="bilinear")[:, 0]
    return maps / maps.amax(dim=(1, 2), keepdim=True).clamp(min=1e-12)
