"""BrAD (Harary et al., 2022): MoCo in which one side of each pair is an edge map.

This is the variant with a fixed edge detector, not a learned one.
"""

from typing import ClassVar

from torch import nn
from torch.nn.functional import cross_entropy, normalize

from dn2a.augment.style import edges
from dn2a.distributed import gather
from dn2a.losses import info_nce
from dn2a.methods.base import Batch, Output, Sources
from dn2a.methods.moco import MoCo, MoCoSettings
from dn2a.networks.encoder import Encoder

_ABOVE_CHANCE = 1.08  # the released code's 18 % for six domains


class BrAD(MoCo):
    view_count: ClassVar[int] = 4

    def __init__(self, encoder: Encoder, settings: MoCoSettings, sources: Sources) -> None:
        super().__init__(encoder, settings, sources)
        layers: list[nn.Module] = []
        for inputs, outputs in ((encoder.width, 1024), (1024, 512), (512, 256)):
            layers += [nn.Linear(inputs, outputs), nn.LeakyReLU(0.2)]
        self.discriminator = nn.Sequential(*layers, nn.Linear(256, sources.domains))

    def forward(self, batch: Batch) -> Output:
        image, for_edge_key, for_edge_query, other_image = self.views(batch).chunk(4)
        edge_features = self.encoder(edges(for_edge_query))
        queries = self.queries(image), gather(self.head(edge_features).float())
        keys = self.keys(edges(for_edge_key)), self.keys(other_image)

        # A query meets only its own domain's keys, and no earlier key of its own image.
        queue, temperature = self.queue, self.settings.temperature
        foreign = (batch.domains[:, None] != queue.domains) & (queue.domains >= 0)
        barred = foreign | (batch.rows[:, None] == queue.rows)
        contrastive = info_nce(queries[0], keys[0], queue.keys, temperature, barred).mean()
        contrastive += info_nce(queries[1], keys[1], queue.keys, temperature, barred).mean()
        for own in keys:
            queue.push(own, batch.domains, batch.rows)

        # The discriminator learns the domain from the edges; while it can, the encoder is sent
        # the opposite gradient.
        features = normalize(gather(edge_features.float()), dim=1)
        accuracy = (
            (self.discriminator(features.detach()).argmax(dim=1) == batch.domains).float().mean()
        )
        against = (accuracy >= _ABOVE_CHANCE / self.sources.domains).float()
        reversed_gradient = features.detach() - against * (features - features.detach())
        domain_loss = cross_entropy(self.discriminator(reversed_gradient).float(), batch.domains)
        metrics = {"domain_loss": domain_loss, "domain_accuracy": accuracy}
        return Output(contrastive + domain_loss, metrics, queries[0])
