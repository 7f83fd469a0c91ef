"""BYOL (Grill et al., 2020): predict the momentum network's embedding of the other view."""

import math

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from dn2a.distributed import gather
from dn2a.methods.base import Batch, Output, Sources
from dn2a.methods.momentum import MomentumMethod, MomentumSettings
from dn2a.networks.encoder import Encoder
from dn2a.networks.projection import mlp


class BYOLSettings(MomentumSettings):
    momentum: float = Field(default=0.996, ge=0, le=1)
    hidden_size: int = Field(default=4096, ge=2)
    projection_size: int = Field(default=256, ge=2, le=65536)
    head_norm: bool = True
    output_norm: bool = False

    def unused(self) -> dict[str, str]:
        return super().unused() | {"temperature": f"by {self.method}"}


class BYOL(MomentumMethod):
    Settings = BYOLSettings
    settings: BYOLSettings

    def __init__(self, encoder: Encoder, settings: BYOLSettings, sources: Sources) -> None:
        super().__init__(encoder, settings, sources)
        self.predictor = self._mlp(settings.projection_size)

    def _mlp(self, inputs: int) -> nn.Sequential:
        settings = self.settings
        return mlp(inputs, settings.hidden_size, settings.projection_size, norm=settings.head_norm)

    def make_head(self) -> nn.Module:
        head = self._mlp(self.encoder.width)
        if self.settings.output_norm:
            # As in SimSiam. Without it, a short run does no better than an untrained encoder.
            head.append(nn.BatchNorm1d(self.settings.projection_size, affine=False))
        return head

    def forward(self, batch: Batch) -> Output:
        views = self.views(batch)
        z = self.head(self.encoder(views))
        other_view = self.follower(views).roll(len(batch.images), dims=0)
        distances = 2 - 2 * cosine_similarity(self.predictor(z).float(), other_view)
        return Output(2 * gather(distances).mean(), {}, gather(z.chunk(2)[0].float()))

    def after_step(self, progress: Tensor) -> None:
        remaining = (1 + torch.cos(math.pi * progress)) / 2
        self.follower.follow(self.online, 1 - (1 - self.settings.momentum) * remaining)
