"""What pretraining needs to go on from where it stands, and where it puts that."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from dn2a._util.arrays import Integers
from dn2a.data.table import Table
from dn2a.errors import DN2AError

if TYPE_CHECKING:
    from torch import Tensor

    from dn2a.methods import Method


@dataclass(frozen=True)
class TrainingImages:
    """A run's images in the store's order: the training images, then the validation images."""

    data: Table
    digests: Integers
    inherited: list[int]  # digests of the images that the starting weights were trained on

    @property
    def training_count(self) -> int:
        return int((self.data.splits == "train").sum())

    @property
    def trained_on(self) -> Integers:
        inherited = np.array(self.inherited, dtype=np.int64)
        return np.union1d(self.digests[: self.training_count], inherited)


@dataclass
class Position:
    """How far a run is: its steps, its finished epochs' metrics, and this epoch's totals."""

    step: int = 0
    metrics: list[dict[str, float]] = field(default_factory=list)
    totals: dict[str, float] = field(default_factory=dict)


class Checkpoint(NamedTuple):
    method: dict[str, "Tensor"]
    optimizer: dict[str, "Tensor"]
    position: Position


class Recorder(Protocol):
    """Keeps what the loop makes. A run's folder is one."""

    @property
    def tensorboard_folder(self) -> Path: ...

    def write_metrics(self, metrics: list[dict[str, float]]) -> None: ...

    def write_snapshot(self, epoch: int, features: "Tensor", digests: "Tensor") -> None: ...

    def write_checkpoint(
        self, method: "Method", optimizer: dict[str, "Tensor"], position: Position
    ) -> None: ...


def not_finite(step: int) -> DN2AError:
    return DN2AError(
        f"the loss or the weights are not finite by step {step:,}; the last good checkpoint is "
        "kept. Start again with a lower learning_rate or a higher temperature"
    )
