"""What the methods with a momentum encoder share."""

import torch
from pydantic import Field
from torch import Tensor, nn

from dn2a.distributed import gather
from dn2a.methods.base import Method, Sources
from dn2a.networks.encoder import Encoder
from dn2a.networks.memory import Momentum
from dn2a.settings import PretrainSettings


class MomentumSettings(PretrainSettings):
    momentum: float = Field(default=0.999, ge=0, le=1)


class BankSettings(MomentumSettings):
    negatives: int = Field(default=65536, ge=1)


class MomentumMethod(Method):
    """Queries come from the trained network, and keys from its moving average."""

    settings: MomentumSettings

    def __init__(self, encoder: Encoder, settings: MomentumSettings, sources: Sources) -> None:
        super().__init__(encoder, settings, sources)
        self.follower = Momentum(self.online)

    @property
    def online(self) -> nn.Module:
        return nn.Sequential(self.encoder, self.head)

    def queries(self, views: Tensor) -> Tensor:
        return gather(self.head(self.encoder(views)).float())

    def keys(self, views: Tensor) -> Tensor:
        """In two halves, so that BatchNorm's statistics differ from the queries'."""
        halves = views.chunk(2) if len(views) >= 4 else [views]
        return gather(torch.cat([self.follower(half) for half in halves]))

    def after_step(self, progress: Tensor) -> None:
        self.follower.follow(self.online, self.settings.momentum)


def bank_length(negatives: int, settings: PretrainSettings, sources: Sources) -> int:
    """Fewer than the images, or each would always have an old key of its own as a negative."""
    return max(1, min(negatives, sources.images - min(settings.batch_size, sources.images // 2)))
