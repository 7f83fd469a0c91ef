"""DAML (Shu et al., 2021): a network for each source, tied by Dirichlet mixup and distillation."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.distributions import Dirichlet
from torch.nn.functional import cross_entropy, kl_div, one_hot

from dn2a._util.notices import progress
from dn2a.benchmark.baselines.loaded_images import LoadedImages, forward
from dn2a.networks.encoder import Encoder

_BATCH, _MIXUP_WEIGHT, _SOFTENING, _LOOK_AHEAD = 24, 3, 2, 0.01


def dir_mixup(head: nn.Module, features: Tensor, labels: Tensor, concentration: Tensor) -> Tensor:
    """Cross-entropy on mixtures of one image from each source. `features` is S x B x D."""
    weights = Dirichlet(concentration).sample(features.shape[1:2]).T.to(features.device)[..., None]
    logits = head((weights * features).sum(dim=0))
    return cross_entropy(logits, (weights * one_hot(labels, logits.shape[1])).sum(dim=0))


class DAML(nn.Module):
    def __init__(self, encoder: Encoder, sources: int, classes: int) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(copy.deepcopy(encoder) for _ in range(sources))
        self.heads = nn.ModuleList(nn.Linear(encoder.width, classes) for _ in range(sources))

    def forward(self, images: Tensor) -> Tensor:
        """The networks' mean class probabilities."""
        logits = [
            head(encoder(images)) for encoder, head in zip(self.encoders, self.heads, strict=True)
        ]
        return torch.stack(logits).float().softmax(dim=2).mean(dim=0)

    def loss(self, pools: Sequence[LoadedImages], looking_ahead: bool) -> Tensor:
        """On a fresh batch: each network on its own source, or, looking ahead, on the others."""
        rows = [pool.draw(min(_BATCH, *map(len, pools))) for pool in pools]
        images = torch.cat([pool.images[own] for pool, own in zip(pools, rows, strict=True)])
        labels = torch.stack([pool.labels[own] for pool, own in zip(pools, rows, strict=True)])
        features = [
            forward(encoder, images).unflatten(0, labels.shape) for encoder in self.encoders
        ]
        logits = torch.stack([head(own) for head, own in zip(self.heads, features, strict=True)])

        total = logits.new_zeros(())
        for source, head in enumerate(self.heads):
            is_own = torch.arange(len(pools)) == source
            favoured = ~is_own if looking_ahead else is_own
            for domain in favoured.nonzero()[:, 0]:
                total = total + cross_entropy(logits[source, domain], labels[domain])
            mixup = dir_mixup(head, features[source], labels, torch.where(favoured, 0.6, 0.2))
            total = total + _MIXUP_WEIGHT * mixup
            if not looking_ahead:
                softened = (logits[:, source] / _SOFTENING).log_softmax(dim=2)
                blend = Dirichlet(torch.ones(len(pools) - 1)).sample(labels.shape[1:])
                blend = blend.T.to(images.device)
                teacher = (blend[..., None] * softened[~is_own].detach().exp()).sum(dim=0)
                total = total + _SOFTENING**2 * kl_div(
                    softened[source], teacher, reduction="batchmean"
                )
        return total

    def fit(self, pools: Sequence[LoadedImages], steps: int) -> None:
        weights = list(self.train().parameters())
        optimizer = torch.optim.SGD(weights, lr=1e-3, momentum=0.9, weight_decay=1e-4)
        scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [round(0.8 * steps)])
        with progress("DAML", steps) as advance:
            for _ in range(steps):
                optimizer.zero_grad()
                self.loss(pools, looking_ahead=False).backward()
                # First order: the gradient at the look-ahead weights is added to the one here.
                here = [weight.detach().clone() for weight in weights]
                for weight in weights:
                    if weight.grad is not None:
                        weight.data.sub_(weight.grad, alpha=_LOOK_AHEAD)
                self.loss(pools, looking_ahead=True).backward()
                for weight, saved in zip(weights, here, strict=True):
                    weight.data.copy_(saved)
                optimizer.step()
                scheduler.step()
                advance(1)
