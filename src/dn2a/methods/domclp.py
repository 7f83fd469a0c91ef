"""DomCLP (Lee et al., 2025): same-domain negatives, prototypes in each domain, and mixtures."""

from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cosine_similarity, cross_entropy, normalize

from dn2a.classify.clustering import cluster_temperatures, kmeans
from dn2a.distributed import gather, own_part
from dn2a.losses import cosine_logits, simclr_loss
from dn2a.methods.base import Batch, Embedded, Method, Output, Sources
from dn2a.networks.encoder import Encoder
from dn2a.settings import PretrainSettings, ViewKind

_MULTIPLES = (1, 2, 4)


class DomCLPSettings(PretrainSettings):
    views: ViewKind = "strong"
    clusters: int = Field(default=7, ge=2)


class DomCLP(Method):
    Settings = DomCLPSettings
    settings: DomCLPSettings
    centres: Tensor
    temperatures: Tensor
    owners: Tensor
    assigned: Tensor

    def __init__(self, encoder: Encoder, settings: DomCLPSettings, sources: Sources) -> None:
        super().__init__(encoder, settings, sources)
        shape = len(_MULTIPLES), sources.domains * settings.clusters * max(_MULTIPLES)
        self.register_buffer("centres", torch.zeros(*shape, settings.projection_size))
        self.register_buffer("temperatures", torch.ones(shape))
        self.register_buffer("owners", torch.full(shape, -1))  # each centre's domain; -1 if unused
        self.register_buffer("assigned", torch.zeros(shape[0], sources.images, dtype=torch.long))

    def before_epoch(self, epoch: int, embed_all: Callable[[], Embedded]) -> None:
        features, domains, *_ = embed_all()
        z, room = normalize(self.head(features), dim=1), self.settings.clusters * max(_MULTIPLES)
        for level, multiple in enumerate(_MULTIPLES):
            for domain in range(self.sources.domains):
                own = z[domains == domain]
                centres, assigned = kmeans(own, multiple * self.settings.clusters)
                spread = cluster_temperatures(own, centres, assigned)
                spread = spread.clamp(spread.quantile(0.1), spread.quantile(0.9))
                places = slice(domain * room, domain * room + len(centres))
                self.centres[level, places], self.owners[level, places] = centres, domain
                self.temperatures[level, places] = 0.2 * spread / spread.mean()
                self.assigned[level, domains == domain] = domain * room + assigned

    def forward(self, batch: Batch) -> Output:
        views = self.views(batch)
        z1, z2 = self.project(views)
        foreign = batch.domains[:, None] != batch.domains
        contrastive = simclr_loss(z1, z2, self.settings.temperature, foreign)

        # The median of seven uniform numbers follows Beta(4, 4).
        share = torch.rand(7, device=z1.device).sort().values[3]
        share = share.maximum(1 - share)
        first = views.chunk(2)[0].float()
        blends = share * first + (1 - share) * own_part(gather(first).roll(1, dims=0))
        blended = gather(self.head(self.encoder(blends)).float())

        prototype = mixup = z1.new_zeros(())
        for level in range(len(_MULTIPLES)):
            own = self.assigned[level, batch.rows]
            logits = cosine_logits(z1, self.centres[level], 1) / self.temperatures[level]
            logits = logits.masked_fill(batch.domains[:, None] != self.owners[level], -torch.inf)
            prototype = prototype + cross_entropy(logits, own) / len(_MULTIPLES)
            centres = self.centres[level, own]
            target = share * centres + (1 - share) * centres.roll(1, dims=0)
            mixup = mixup + (1 - cosine_similarity(blended, target).mean()) / len(_MULTIPLES)
        metrics = {"prototype_loss": prototype, "mixup_loss": mixup}
        return Output(contrastive + prototype + mixup, metrics, z1)
