"""NNCLR (Dwibedi et al., 2021): one view is replaced by its nearest neighbour in a queue."""

from pydantic import Field

from dn2a._util.arrays import unit
from dn2a.losses import simclr_loss
from dn2a.methods.base import Batch, Method, Output, Sources
from dn2a.methods.momentum import bank_length
from dn2a.neighbors import nearest
from dn2a.networks.encoder import Encoder
from dn2a.networks.memory import Queue
from dn2a.settings import PretrainSettings


class NNCLRSettings(PretrainSettings):
    temperature: float = Field(default=0.1, gt=0)
    head_norm: bool = True
    queue_size: int = Field(default=65536, ge=1)


class NNCLR(Method):
    Settings = NNCLRSettings

    def __init__(self, encoder: Encoder, settings: NNCLRSettings, sources: Sources) -> None:
        super().__init__(encoder, settings, sources)
        self.queue = Queue(
            bank_length(settings.queue_size, settings, sources), settings.projection_size
        )

    def forward(self, batch: Batch) -> Output:
        z1, z2 = self.project(self.views(batch))
        keys = self.queue.keys
        n1, n2 = (keys[nearest(unit(z.detach()), unit(keys)).indices[:, 0]] for z in (z1, z2))
        self.queue.push(z1, batch.domains, batch.rows)
        temperature = self.settings.temperature
        return Output(
            (simclr_loss(n1, z2, temperature) + simclr_loss(n2, z1, temperature)) / 2, {}, z1
        )
