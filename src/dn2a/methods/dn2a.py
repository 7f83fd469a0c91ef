"""DN²A (Liu et al., 2023): strong views, and dual nearest neighbours as further positives."""

from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor

from dn2a.distributed import gather
from dn2a.graph import PLACE_SIZE, places
from dn2a.losses import DN2ALoss, Terms, graph_loss
from dn2a.methods.base import Batch, Embedded, Method, Output, Sources
from dn2a.networks.encoder import Encoder
from dn2a.settings import PretrainSettings, ViewKind


class DN2ASettings(PretrainSettings):
    views: ViewKind = "strong"
    k: int = Field(default=1, ge=1)
    top: int = Field(default=1, ge=1)
    neighbor_start: float = Field(default=0.1, ge=0, le=1)
    neighbor_weight: float = Field(default=1.0, ge=0)
    centre: bool = False
    same_domain_negatives: bool = False
    mask_neighbor: bool = False
    graph_weight: float = Field(default=0.0, ge=0)
    graph_interval: int = Field(default=1, ge=1)


class DN2A(Method):
    Settings = DN2ASettings
    settings: DN2ASettings
    places: Tensor

    def __init__(self, encoder: Encoder, settings: DN2ASettings, sources: Sources) -> None:
        super().__init__(encoder, settings, sources)
        self.loss = DN2ALoss(
            settings.temperature,
            settings.k,
            top=settings.top,
            centre=settings.centre,
            same_domain_negatives=settings.same_domain_negatives,
            mask_neighbor=settings.mask_neighbor,
        )
        self._uses_graph = settings.graph_weight > 0 and settings.neighbor_weight > 0
        if self._uses_graph:
            shape = sources.images, min(PLACE_SIZE, encoder.width)
            self.register_buffer("places", torch.zeros(shape, dtype=torch.float16))

    def before_epoch(self, epoch: int, embed_all: Callable[[], Embedded]) -> None:
        since = epoch - int(self.settings.neighbor_start * self.settings.epochs)
        if self._uses_graph and since >= 0 and since % self.settings.graph_interval == 0:
            self.places.copy_(places(*(part.cpu() for part in embed_all())))

    def terms(self, batch: Batch, z1: Tensor, z2: Tensor) -> Terms:
        return self.loss.terms(z1, z2, batch.domains)

    def forward(self, batch: Batch) -> Output:
        features = self.encoder(self.views(batch))
        z1, z2 = map(gather, self.head(features).float().chunk(2))
        terms = self.terms(batch, z1, z2)
        # λ is a tensor, so that one compiled step serves both sides of the switch.
        weight = (batch.progress >= self.settings.neighbor_start) * self.settings.neighbor_weight
        metrics = {
            "simclr_loss": terms.simclr,
            "cross_loss": terms.cross,
            "cycle_loss": terms.cycle,
            "neighbor_share": terms.found,
            "neighbor_weight": weight,
        }
        loss = terms.total(weight)
        if self._uses_graph:
            # On the features, not behind the head: they are what a classifier will see.
            pooled = torch.cat([gather(view) for view in features.float().chunk(2)])
            term = graph_loss(
                pooled, self.places[batch.rows], batch.domains, self.settings.temperature
            )
            metrics["graph_loss"] = term
            loss = loss + weight * self.settings.graph_weight * term
        return Output(loss, metrics, z1)
