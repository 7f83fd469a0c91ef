"""Checkpoints: one file with everything that a resumed run needs, replaced atomically."""

from dataclasses import asdict, dataclass, field

import torch
from torch import Tensor

from dn2a.errors import DN2AError
from dn2a.files import write_bytes
from dn2a.methods import Method
from dn2a.run import Run
from dn2a.tensors import read_tensors, tensor_bytes


@dataclass
class Position:
    """How far a run is: its steps, its finished epochs' metrics, and this epoch's totals."""

    step: int = 0
    metrics: list[dict[str, float]] = field(default_factory=list)
    totals: dict[str, float] = field(default_factory=dict)


def not_finite(step: int) -> DN2AError:
    return DN2AError(
        f"the loss or the weights are not finite by step {step:,}; the last good checkpoint is "
        "kept. Start again with a lower learning_rate or a higher temperature"
    )


def save_checkpoint(
    run: Run, method: Method, optimizer: dict[str, Tensor], position: Position
) -> None:
    tensors = {f"method.{name}": value for name, value in method.state_dict().items()}
    tensors |= {f"optimizer.{name}": value for name, value in optimizer.items()}
    if not torch.stack([value.isfinite().all() for value in tensors.values()]).all():
        raise not_finite(position.step)
    # The encoder goes first: a checkpoint at the last step vouches for the files before it.
    for name, content in method.encoder.files().items():
        write_bytes(run.folder / name, content)
    write_bytes(run.checkpoint_file, tensor_bytes(tensors, asdict(position)))


def load_checkpoint(run: Run) -> tuple[dict[str, Tensor], dict[str, Tensor], Position]:
    """The method's state, the optimiser's, and the position."""
    tensors, notes = read_tensors(run.checkpoint_file)
    method, optimizer = (
        {name.removeprefix(part): value for name, value in tensors.items() if name.startswith(part)}
        for part in ("method.", "optimizer.")
    )
    return method, optimizer, Position(**notes)
