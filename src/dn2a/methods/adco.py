"""AdCo (Hu et al., 2021): MoCo whose negatives are free vectors, trained to be hard."""

from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from dn2a.losses import cosine_logits
from dn2a.methods.base import Batch, Embedded, Output, Sources
from dn2a.methods.momentum import BankSettings, MomentumMethod
from dn2a.networks.encoder import Encoder
from dn2a.networks.memory import Adversaries


class AdCoSettings(BankSettings):
    temperature: float = Field(default=0.12, gt=0)
    adversary_temperature: float = Field(default=0.02, gt=0)
    adversary_rate: float = Field(default=3.0, ge=0)


class AdCo(MomentumMethod):
    Settings = AdCoSettings
    settings: AdCoSettings

    def __init__(
        self, encoder: Encoder, settings: AdCoSettings, sources: Sources, banks: int = 1
    ) -> None:
        super().__init__(encoder, settings, sources)
        length = max(1, settings.negatives // banks)
        self.adversaries = Adversaries(banks, length, settings.projection_size)

    def before_epoch(self, epoch: int, embed_all: Callable[[], Embedded]) -> None:
        if not self.adversaries.filled:
            features, domains, *_ = embed_all()
            keys, banks = self.head(features), len(self.adversaries.vectors)
            for bank in range(banks):
                self.adversaries.fill(bank, keys[domains % banks == bank])

    def forward(self, batch: Batch) -> Output:
        first, second = self.views(batch).chunk(2)
        queries, keys = self.queries(first), self.keys(second)
        candidates = torch.cat([keys, self.adversaries.unit[0]])
        logits = cosine_logits(queries, candidates, self.settings.temperature)
        loss = cross_entropy(logits, torch.arange(len(keys), device=keys.device))
        self.train_adversaries(queries, keys, torch.ones_like(keys[None, :, 0]))
        return Output(loss, {}, queries)

    @torch.no_grad()
    def train_adversaries(self, queries: Tensor, keys: Tensor, weights: Tensor) -> None:
        with torch.autocast(keys.device.type, enabled=False):
            temperature = self.settings.adversary_temperature
            gradient = self.adversaries.gradient(queries, keys, weights, temperature)
        self.adversaries.climb(gradient, self.settings.adversary_rate)
