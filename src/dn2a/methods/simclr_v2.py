"""SimCLR v2 (Chen et al., 2020): a three-layer head, smaller crops and twice the colour jitter."""

from pydantic import Field
from torch import nn

from dn2a.methods.simclr import SimCLR
from dn2a.networks.projection import mlp
from dn2a.settings import PretrainSettings


class SimCLRv2Settings(PretrainSettings):
    temperature: float = Field(default=0.1, gt=0)
    min_crop_area: float = Field(default=0.08, gt=0, le=1)
    jitter: float = Field(default=2.0, ge=0, le=2.5)
    head_norm: bool = True


class SimCLRv2(SimCLR):
    Settings = SimCLRv2Settings

    def make_head(self) -> nn.Module:
        width, size = self.encoder.width, self.settings.projection_size
        norm = self.settings.head_norm
        head = mlp(width, width, width, size, norm=norm)
        return head.append(nn.BatchNorm1d(size, affine=False)) if norm else head
