"""DN²A (Liu et al., 2023): strong views, and dual nearest neighbours as further positives."""

from pydantic import Field
from torch import Tensor

from dn2a.losses import DN2ALoss, Terms
from dn2a.methods.base import Batch, Method, Output, Sources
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


class DN2A(Method):
    Settings = DN2ASettings
    settings: DN2ASettings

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

    def terms(self, batch: Batch, z1: Tensor, z2: Tensor) -> Terms:
        return self.loss.terms(z1, z2, batch.domains)

    def forward(self, batch: Batch) -> Output:
        z1, z2 = self.project(self.views(batch))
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
        return Output(terms.total(weight), metrics, z1)
