"""What a classifier is fitted on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dn2a.data.dataset import Dataset, codes
from dn2a.head import Head

# From the images that may be used at all, and the labels that may be read (-1 elsewhere).
Fitter = Callable[[Tensor, Tensor], Head]


@dataclass(frozen=True)
class Problem:
    """The source images. Validation images may choose an epoch, and never train."""

    features: Tensor
    labels: Tensor
    domains: Tensor
    groups: Tensor
    validation: Tensor
    class_count: int

    @classmethod
    def of(
        cls, data: Dataset, features: Tensor, classes: Sequence[str], shown: NDArray[np.bool_]
    ) -> "Problem":
        """`shown` marks the training images whose labels may be used."""
        groups, validation = data.group_codes(), data.splits == "val"
        # A validation image with a group mate in training would flatter whatever it judges.
        clean = validation & ~np.isin(groups, groups[~validation])
        labels = np.where(shown | clean, codes(data.labels, classes), -1)
        columns = map(torch.from_numpy, (labels, codes(data.domains), groups, validation))
        labels_, domains_, groups_, validation_ = columns
        return cls(features, labels_, domains_, groups_, validation_, len(classes))

    @property
    def everything(self) -> tuple[Tensor, Tensor]:
        """A fitter's arguments for the final fit."""
        return torch.ones_like(self.validation), self.labels

    def training(self, usable: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The features and classes of the labelled training images."""
        rows = usable & ~self.validation & (labels >= 0)
        return self.features[rows], labels[rows]

    def described(self, head: Head, usable: Tensor, labels: Tensor) -> Head:
        rows = usable & ~self.validation
        return head.describe_sources(self.features[rows], labels[rows], (labels[rows] >= 0).float())
