"""MoCo v2 (Chen et al., 2020): a query picks its key among a queue of earlier keys."""

from pydantic import Field

from dn2a.losses import info_nce
from dn2a.methods.base import Batch, Output, Sources
from dn2a.methods.momentum import BankSettings, MomentumMethod, bank_length
from dn2a.networks.encoder import Encoder
from dn2a.networks.memory import Queue


class MoCoSettings(BankSettings):
    temperature: float = Field(default=0.2, gt=0)


class MoCo(MomentumMethod):
    Settings = MoCoSettings

    def __init__(self, encoder: Encoder, settings: MoCoSettings, sources: Sources) -> None:
        super().__init__(encoder, settings, sources)
        self.queue = Queue(
            bank_length(settings.negatives, settings, sources), settings.projection_size
        )

    def forward(self, batch: Batch) -> Output:
        first, second = self.views(batch).chunk(2)
        queries, keys = self.queries(first), self.keys(second)
        loss = info_nce(queries, keys, self.queue.keys, self.settings.temperature).mean()
        self.queue.push(keys, batch.domains, batch.rows)
        return Output(loss, {}, queries)
