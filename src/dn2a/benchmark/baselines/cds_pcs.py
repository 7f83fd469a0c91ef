"""CDS (Kim et al., 2020) and PCS (Yue et al., 2021), which adapt to an unlabelled target."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from dn2a._util.notices import progress
from dn2a.augment import Views
from dn2a.benchmark.baselines.loaded_images import LoadedImages, forward
from dn2a.classify.clustering import cluster_temperatures, kmeans
from dn2a.networks.encoder import Encoder

_WIDTH, _CLUSTERINGS = 512, 30
_CONFIDENT, _ENOUGH_CONFIDENT, _TARGET_PROTOTYPES_FROM = 0.99, 5, 3


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1).mean()


class _Banks:
    """An encoder with a unit output, and a memory row for each source and target image."""

    def __init__(self, encoder: Encoder, source: LoadedImages, target: LoadedImages) -> None:
        self.encoder, self.pools = encoder, (source, target)
        self.network = nn.Sequential(encoder, nn.Linear(encoder.width, _WIDTH)).to(source.device)
        self.views = Views(encoder.spec.image_size, min_area=0.75)
        self.banks = [normalize(pool.outputs(self.network, encoder), dim=1) for pool in self.pools]

    def embed(self, domain: int, rows: Tensor) -> Tensor:
        return normalize(forward(self.network, self.views(self.pools[domain].images[rows])), dim=1)

    def remember(self, domain: int, rows: Tensor, z: Tensor) -> None:
        self.banks[domain][rows] = normalize(self.banks[domain][rows] + z.detach(), dim=1)


def cds(encoder: Encoder, source: LoadedImages, target: LoadedImages, epochs: int) -> None:
    """Train `encoder` in place: find oneself in one's own bank, and someone in the other."""
    state, smaller = _Banks(encoder, source, target), min(len(source), len(target))
    optimizer = torch.optim.SGD(state.network.parameters(), 0.003, momentum=0.9, weight_decay=5e-4)
    steps = epochs * max(1, smaller // 32)
    with progress("CDS", steps) as advance:
        for _ in range(steps):
            rows = [pool.draw(32 * len(pool) // smaller) for pool in state.pools]
            z = [state.embed(domain, own) for domain, own in enumerate(rows)]
            optimizer.zero_grad()
            for domain in (0, 1):
                own, other = (z[domain] @ state.banks[d].T / 0.1 for d in (domain, 1 - domain))
                nearest = other.topk(min(700, other.shape[1]), dim=1).values
                (cross_entropy(own, rows[domain]) / 2 + entropy(nearest)).backward()
            optimizer.step()
            for domain in (0, 1):
                state.remember(domain, rows[domain], z[domain])
            advance(1)
    encoder.cpu().eval()


class PCS(_Banks):
    """`source.labels` is -1 but for the shots. Unless `full`, APCU and MIM are left out."""

    def __init__(
        self, encoder: Encoder, source: LoadedImages, target: LoadedImages, classes: int, full: bool
    ) -> None:
        super().__init__(encoder, source, target)
        self.full, self.shots = full, (source.labels >= 0).nonzero()[:, 0]
        self.prototypes = nn.Parameter(torch.zeros(classes, _WIDTH, device=source.device))
        self.mean_prediction = torch.full((2, classes), 1 / classes, device=source.device)
        self._reset_prototypes(epoch=0)

    def logits(self, z: Tensor) -> Tensor:
        return z @ normalize(self.prototypes, dim=1).T / 0.05

    def predict(self, pool: LoadedImages) -> Tensor:
        return self.logits(normalize(pool.outputs(self.network, self.encoder), dim=1)).argmax(dim=1)

    @torch.no_grad()
    def _reset_prototypes(self, epoch: int) -> None:
        """APCU: a class's weight becomes the mean of its shots and its confident images."""
        confident = [self.logits(bank).softmax(dim=1) > _CONFIDENT for bank in self.banks]
        for label in range(len(self.prototypes)):
            members = self.banks[0][(self.pools[0].labels == label) | confident[0][:, label]]
            if (
                epoch >= _TARGET_PROTOTYPES_FROM
                and confident[1][:, label].sum() >= _ENOUGH_CONFIDENT
            ):
                members = self.banks[1][confident[1][:, label]]
            self.prototypes[label] = normalize(members.sum(dim=0), dim=0)

    def _clusterings(self, epoch: int) -> list[list[tuple[Tensor, Tensor, Tensor]]]:
        """For each domain, runs of k-means with one and two clusters a class."""
        found: list[list[tuple[Tensor, Tensor, Tensor]]] = [[], []]
        for run in range(_CLUSTERINGS):
            for own, bank in zip(found, self.banks, strict=True):
                count, seed = len(self.prototypes) * (1 + run % 2), epoch * _CLUSTERINGS + run
                centres, assigned = kmeans(bank, count, seed=seed)
                temperatures = cluster_temperatures(bank, centres, assigned).clamp(min=0.05)
                own.append((centres, assigned, temperatures))
        return found

    def _information_loss(self, domain: int, z: Tensor) -> Tensor:
        """MIM: each prediction certain, and their mean spread over the classes."""
        logits, running = self.logits(z), self.mean_prediction[domain]
        mean = logits.softmax(dim=1).mean(dim=0)
        loss = 0.05 * entropy(logits) + 0.5 * (mean * running.clamp(min=1e-6).log()).sum()
        self.mean_prediction[domain] = running.lerp(mean.detach(), 0.1)
        return loss

    def fit(self, epochs: int) -> None:
        groups: list[dict[str, Any]] = [
            {"params": self.encoder.parameters(), "lr": 0.001},
            {"params": [*self.network[1].parameters(), self.prototypes]},
        ]
        optimizer = torch.optim.SGD(groups, 0.01, momentum=0.9, weight_decay=5e-4, nesterov=True)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: (1 + 1e-4 * step) ** -0.75
        )
        steps = max(1, min(map(len, self.pools)) // 64)
        with progress("PCS", epochs * steps) as advance:
            for epoch in range(epochs):
                clusterings = self._clusterings(epoch)
                if self.full:
                    self._reset_prototypes(epoch)
                for domain in (0, 1) * steps:
                    rows = self.pools[domain].draw(64)
                    shots = self.shots[torch.randperm(len(self.shots))[: 64 * (domain == 0)]]
                    z, shot_z = self.embed(domain, torch.cat([rows, shots])).tensor_split(
                        [len(rows)]
                    )
                    loss = self._information_loss(domain, z) if self.full else z.new_zeros(())
                    if len(shots):
                        loss = loss + cross_entropy(
                            self.logits(shot_z), self.pools[0].labels[shots]
                        )
                    for (centres, assigned, temperatures), (others, _, _) in zip(
                        clusterings[domain], clusterings[1 - domain], strict=True
                    ):
                        in_domain = cross_entropy(z @ centres.T / temperatures, assigned[rows])
                        loss = loss + (in_domain + entropy(z @ others.T / 0.1)) / _CLUSTERINGS
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
                    self.remember(domain, rows, z)
                    if domain:
                        scheduler.step()
                        advance(1)
