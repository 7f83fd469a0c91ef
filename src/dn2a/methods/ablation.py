"""DN²A with one part exchanged: Tables 4 to 6 and S-5. Settings that read labels are oracles."""

from functools import partial
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from dn2a.losses import Terms
from dn2a.methods.base import Batch, Sources
from dn2a.methods.dn2a import DN2A, DN2ASettings
from dn2a.neighbors import Neighbors, Search, batch_search
from dn2a.networks.encoder import Encoder

_ORACLES = {"true_label", "set_precision"}


class AblationSettings(DN2ASettings):
    cross: Literal["double_lock", "plain", "in_domain", "true_label", "set_precision"] = (
        "double_lock"
    )
    precision: float = Field(default=1.0, ge=0, le=1)
    cycle: Literal["cycle", "nearest", "off"] = "cycle"
    negatives: Literal["all", "eliminate", "true_label"] = "all"

    def unused(self) -> dict[str, str]:
        idle = {} if self.cross == "set_precision" else {"precision": f"with cross={self.cross}"}
        return super().unused() | idle


class Ablation(DN2A):
    Settings = AblationSettings
    settings: AblationSettings

    def __init__(self, encoder: Encoder, settings: AblationSettings, sources: Sources) -> None:
        super().__init__(encoder, settings, sources)
        self.is_oracle = bool(_ORACLES & {settings.cross, settings.negatives})

    def select(self, batch: Batch, z: Tensor) -> Neighbors:
        settings, search = self.settings, batch_search(z, batch.domains, self.settings.centre)
        searches = search.compared(settings.k, settings.top)
        mate, has_mate = searches["in_domain"]
        if settings.cross == "true_label":  # any image of the same class in another domain
            assert batch.labels is not None
            foreign = batch.domains[:, None] != batch.domains
            fits = (batch.labels[:, None] == batch.labels) & foreign
            drawn = (fits * (1 + torch.rand(fits.shape, device=z.device))).argmax(1)
            searches["true_label"] = drawn, fits.any(1)
        if settings.cross == "set_precision":  # for as many rows as the lock serves
            closest, exists = self._right_or_wrong(batch, search)
            searches["set_precision"] = closest, exists & searches["double_lock"][1]
        cross, found = searches[settings.cross]
        chosen = search.with_cycle(cross, found & has_mate, settings.top)
        nearest = mate.where(chosen.found, search.rows)
        return chosen._replace(cycle=nearest) if settings.cycle == "nearest" else chosen

    def _right_or_wrong(self, batch: Batch, search: Search) -> tuple[Tensor, Tensor]:
        """The nearest in another domain, of the right class with the chance `precision`.

        A wrong one is a look-alike, as a real search's mistakes are, and not a random image.
        """
        assert batch.labels is not None
        is_right = torch.rand(len(search.z), 1, device=search.z.device) < self.settings.precision
        ranked = search.outside_among((batch.labels[:, None] == batch.labels) == is_right)
        return ranked.indices[:, 0], ranked.valid[:, 0]

    def false_negatives(self, batch: Batch, z: Tensor) -> Tensor | None:
        """B x B: the images that each image is not contrasted with."""
        rows = torch.arange(len(z), device=z.device)
        if self.settings.negatives == "true_label":
            assert batch.labels is not None
            return batch.labels[:, None] == batch.labels
        if self.settings.negatives == "eliminate":  # the in-domain neighbours of its dual ones
            cross, cycle, found = self.select(batch, z)
            mate = batch_search(z, batch.domains, self.settings.centre).inside(1).indices[:, 0]
            suspects = (mate[cross, None] == rows) | (mate[cycle, None] == rows)
            return suspects & found[:, None] & (batch.progress >= self.settings.neighbor_start)
        return None

    def terms(self, batch: Batch, z1: Tensor, z2: Tensor) -> Terms:
        barred = self.false_negatives(batch, z1)
        terms = self.loss.terms(z1, z2, batch.domains, partial(self.select, batch), barred)
        return terms._replace(cycle=0 * terms.cycle) if self.settings.cycle == "off" else terms
