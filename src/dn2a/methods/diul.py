"""DIUL (Zhang et al., 2022), reconstructed from descriptions: no code or full text was found.

Each domain has a bank of adversarial negatives. A side network says how much an image resembles
each domain, and the chances of picking the key against each bank are mixed in those shares.
"""

import torch
from pydantic import Field
from torch import nn
from torch.nn.functional import nll_loss, pad

from dn2a.distributed import gather
from dn2a.losses import info_nce
from dn2a.methods.adco import AdCo, AdCoSettings
from dn2a.methods.base import Batch, Output, Sources
from dn2a.networks.encoder import Encoder


class DIULSettings(AdCoSettings):
    temperature: float = Field(default=0.07, gt=0)


class DIUL(AdCo):
    Settings = DIULSettings

    def __init__(self, encoder: Encoder, settings: DIULSettings, sources: Sources) -> None:
        super().__init__(encoder, settings, sources, banks=sources.domains)
        self.side = nn.Sequential(
            nn.Conv2d(3, 32, 4, stride=4),
            nn.ReLU(),
            nn.Conv2d(32, 64, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(64, sources.domains),
        )

    def forward(self, batch: Batch) -> Output:
        first, second = self.views(batch).chunk(2)
        queries, keys = self.queries(first), self.keys(second)
        log_shares = gather(self.side(self.encoder.normalise(first)).float()).log_softmax(dim=1)
        domain_loss = nll_loss(log_shares, batch.domains)

        temperature, weights = self.settings.temperature, log_shares.detach().T
        is_own = torch.eye(len(keys), dtype=torch.bool, device=keys.device)
        by_domain = []
        for domain, bank in enumerate(self.adversaries.unit):
            # As in AdCo the batch's keys are negatives too, or the queries just flee the banks.
            barred = pad(is_own | (batch.domains != domain), (0, len(bank)))
            by_domain.append(info_nce(queries, keys, torch.cat([keys, bank]), temperature, barred))
        losses = torch.stack(by_domain)
        contrastive = -(weights - losses).logsumexp(dim=0).mean()
        self.train_adversaries(queries, keys, weights.exp())
        return Output(contrastive + domain_loss, {"domain_loss": domain_loss}, queries)
