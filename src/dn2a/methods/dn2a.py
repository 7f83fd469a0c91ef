"""DN²A (Liu et al., 2023): strong views, and dual nearest neighbours as further positives."""

from collections.abc import Callable, Iterator

import torch
from pydantic import Field
from torch import Tensor

from dn2a._util.hardware import stacked
from dn2a.distributed import rank, summed
from dn2a.losses import DN2ALoss, Terms, graph_loss
from dn2a.methods.base import Batch, Embedded, Method, Output, Sources
from dn2a.methods.graph_places import condensed, places
from dn2a.networks.encoder import Encoder
from dn2a.networks.outlines import direction_histograms
from dn2a.settings import PretrainSettings, ViewKind

# The principal components that the graph is built on.
_OF_FEATURES, _OF_HISTOGRAMS = 64, 128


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
    graph_prior: float = Field(default=0.0, ge=0, le=1)

    def unused(self) -> dict[str, str]:
        idle = [] if self.graph_weight else ["graph_interval", "graph_prior"]
        return super().unused() | dict.fromkeys(idle, "with graph_weight=0")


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
        self._prior_share = 0 if settings.keeps_colour else settings.graph_prior
        self._prior: Tensor | None = None
        if self._uses_graph:
            size = min(_OF_FEATURES, encoder.width) + _OF_HISTOGRAMS * (self._prior_share > 0)
            self.register_buffer("places", torch.zeros(sources.images, size, dtype=torch.float16))

    def before_epoch(self, epoch: int, embed_all: Callable[[], Embedded]) -> None:
        since = epoch - int(self.settings.neighbor_start * self.settings.epochs)
        if self._uses_graph and since >= 0 and since % self.settings.graph_interval == 0:
            features, domains, groups, pixels = embed_all()
            self.places.zero_()
            if rank() == 0:
                domains, groups = domains.cpu(), groups.cpu()
                features = condensed(features.cpu(), domains, _OF_FEATURES)
                # Unnamed, so that `places` can free it.
                found = places(self._with_prior(features, domains, pixels), domains, groups)
                self.places.copy_(found)
            summed(self.places)

    def _with_prior(self, z: Tensor, domains: Tensor, pixels: Iterator[Tensor]) -> Tensor:
        if not (share := self._prior_share):
            return z
        if self._prior is None:
            parts = (direction_histograms(part).half().cpu() for part in pixels)
            self._prior = condensed(stacked(parts, len(z)), domains, _OF_HISTOGRAMS)
        both = torch.cat([z, self._prior], dim=1)
        both[:, : z.shape[1]] *= (1 - share) ** 0.5
        both[:, z.shape[1] :] *= share**0.5
        return both

    def terms(self, batch: Batch, z1: Tensor, z2: Tensor) -> Terms:
        return self.loss.terms(z1, z2, batch.domains)

    def forward(self, batch: Batch) -> Output:
        features = self.encoder(self.views(batch))
        z1, z2 = self.by_view(self.head(features))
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
            pooled = torch.cat(self.by_view(features))
            term = graph_loss(
                pooled, self.places[batch.rows], batch.domains, self.settings.temperature
            )
            metrics["graph_loss"] = term
            loss = loss + weight * self.settings.graph_weight * term
        return Output(loss, metrics, z1)
