"""The classifier on top of an encoder. Every kind of fit ends in this one form."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize


class Head(nn.Module):
    """Features to class logits: optional centring and scaling to unit length, then a linear map.

    Args:
        weight, bias: R x D and R. A class with no labels has the bias -inf.
        row_classes: R class numbers. A class takes its best row, which makes this a nearest
            neighbour classifier when rows are images.
        centre: if given, features are made unit length, have it subtracted, and are made unit
            length again.
    """

    weight: Tensor
    bias: Tensor
    row_classes: Tensor | None
    centre: Tensor | None
    temperature: Tensor
    source_mean: Tensor
    prototypes: Tensor
    familiar_above: Tensor

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        class_count: int,
        row_classes: Tensor | None = None,
        centre: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.class_count, width = class_count, weight.shape[1]
        buffers = {
            "weight": weight,
            "bias": bias,
            "row_classes": row_classes,
            "centre": centre,
            "temperature": torch.ones(()),
            "source_mean": torch.zeros(width),
            "prototypes": torch.zeros(class_count, width),
            "familiar_above": -torch.ones(()),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value)

    @classmethod
    def from_tensors(cls, saved: dict[str, Tensor]) -> "Head":
        optional = saved.get("row_classes"), saved.get("centre")
        head = cls(saved["weight"], saved["bias"], len(saved["prototypes"]), *optional)
        head.load_state_dict(saved)
        return head

    def forward(self, features: Tensor) -> Tensor:
        if self.centre is not None:
            features = normalize(normalize(features, dim=1) - self.centre, dim=1)
        scores = (features @ self.weight.T + self.bias) / self.temperature
        if self.row_classes is None:
            return scores
        worst = scores.new_full((scores.shape[0], self.class_count), -torch.inf)
        return worst.scatter_reduce(1, self.row_classes.expand_as(scores), scores, "amax")

    def logits(self, features: Tensor) -> Tensor:
        """`forward` in blocks padded to one shape, so that no row depends on the others."""
        parts = []
        for block in features.split(256):
            padding = block.new_ones(256 - len(block), block.shape[1])
            parts.append(self(torch.cat([block, padding]))[: len(block)])
        return torch.cat(parts)

    def describe_sources(self, features: Tensor, labels: Tensor, weights: Tensor) -> "Head":
        """Record the training images' mean and each class's direction from it."""
        self.source_mean = features.mean(dim=0)
        sums = torch.zeros_like(self.prototypes)
        for rows in (weights > 0).nonzero()[:, 0].split(8192):
            sums.index_add_(0, labels[rows], self._direction(features[rows]) * weights[rows, None])
        self.prototypes = normalize(sums, dim=1)
        return self

    def _direction(self, features: Tensor) -> Tensor:
        return normalize(features - self.source_mean, dim=1)

    def familiarity(self, features: Tensor) -> Tensor:
        """The cosine to the nearest class's direction; low for what fits no class."""
        return (self._direction(features) @ self.prototypes.T).amax(dim=1)

    def adapted(self, features: Tensor) -> Tensor:
        """The features, moved so that their mean is the training images'."""
        return features - features.mean(dim=0) + self.source_mean
