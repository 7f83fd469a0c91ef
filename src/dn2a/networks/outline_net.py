"""A small network that begins where a long run's first layers end: at edge directions."""

from typing import Any

import torch
from timm.layers import ConvNormAct
from timm.models import build_model_with_cfg, generate_default_cfgs, register_model
from torch import Tensor, nn

from dn2a.networks.outlines import DIRECTIONS


class OutlineNet(nn.Module):
    """Takes an image's `outlines.cells` in place of its pixels."""

    colourless_share = 0.0  # of the training views, which must then be told by their shape

    def __init__(self, **_: Any) -> None:
        super().__init__()
        self.num_features = 256
        self.layers = nn.Sequential(
            ConvNormAct(DIRECTIONS + 3, 32, 3),
            nn.MaxPool2d(2),
            ConvNormAct(32, 64, 3),
            ConvNormAct(64, 64, 3),
            nn.MaxPool2d(2),
            ConvNormAct(64, 128, 3),
            ConvNormAct(128, self.num_features, 1),
        )
        # What all images share would otherwise decide their cosine.
        self.centring = nn.BatchNorm1d(self.num_features, affine=False)

    def forward_features(self, cells: Tensor) -> Tensor:
        if self.training and self.colourless_share:
            is_edge = torch.arange(cells.shape[1], device=cells.device)[:, None, None] < DIRECTIONS
            coloured = torch.rand_like(cells[:, :1, :1, :1]) >= self.colourless_share
            cells = cells * (is_edge | coloured)
        maps: Tensor = self.layers(cells.contiguous(memory_format=torch.channels_last))
        return maps

    def forward_head(self, maps: Tensor) -> Tensor:
        features: Tensor = self.centring(maps.mean(dim=(2, 3)))
        return features

    def forward(self, cells: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(cells))


# timm reads this name when the network is registered.
default_cfgs = generate_default_cfgs({"outline_net": {"input_size": (3, 64, 64)}})


@register_model
def outline_net(pretrained: bool = False, **options: Any) -> nn.Module:
    return build_model_with_cfg(OutlineNet, "outline_net", pretrained, **options)
