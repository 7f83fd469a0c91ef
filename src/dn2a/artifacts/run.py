"""A run: the folder that pretraining writes."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dn2a._util.files import json_bytes, read_json, reading, write_bytes
from dn2a._util.results import Listing
from dn2a._util.tensor_files import read_tensors, tensor_bytes
from dn2a.data.table import Table
from dn2a.networks.spec import SPEC, WEIGHTS
from dn2a.training.state import Checkpoint, Position, TrainingImages, not_finite

if TYPE_CHECKING:
    from torch import Tensor

    from dn2a.methods import Method

SETTINGS = "settings.json"
_COLUMNS = ("paths", "domains", "labels", "groups", "splits")


def is_run(folder: Path) -> bool:
    return (folder / SETTINGS).is_file()


@dataclass(frozen=True)
class Run:
    """A run's folder. Reading works at any time, also while it trains."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def checkpoint_file(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    @property
    def store_file(self) -> Path:
        return self.folder / "store.uint8"

    @property
    def images_file(self) -> Path:
        return self.folder / "images.json"

    @property
    def metrics_file(self) -> Path:
        return self.folder / "metrics.jsonl"

    @property
    def tensorboard_folder(self) -> Path:
        """Metrics go here too, if it exists."""
        return self.folder / "tensorboard"

    @property
    def settings(self) -> dict[str, Any]:
        return read_json(self.folder / SETTINGS)

    @property
    def metrics(self) -> Listing[dict[str, float]]:
        """One entry for each finished epoch."""
        with reading(self.metrics_file):
            text = self.metrics_file.read_text() if self.metrics_file.exists() else ""
            lines = Listing(map(json.loads, text.splitlines()))
        names = dict.fromkeys(["epoch", *(name for line in lines for name in line)])
        return lines.shown_as({name: [line.get(name) for line in lines] for name in names})

    def write_metrics(self, metrics: list[dict[str, float]]) -> None:
        write_bytes(self.metrics_file, "".join(json.dumps(m) + "\n" for m in metrics).encode())

    def read_images(self) -> TrainingImages:
        saved = read_json(self.images_file)
        with reading(self.images_file):
            paths, domains, labels, groups, splits = (np.array(saved[c], object) for c in _COLUMNS)
            data = Table(
                paths, domains, labels, groups, splits, np.arange(len(paths)), saved["origin"]
            )
            digests = np.array(saved["digests"], dtype=np.int64)
            return TrainingImages(data, digests, saved["inherited"])

    def write_images(self, images: TrainingImages) -> None:
        saved = {name: getattr(images.data, name).tolist() for name in _COLUMNS}
        saved |= {"digests": images.digests.tolist(), "origin": images.data.origin}
        saved |= {"inherited": images.inherited}
        write_bytes(self.images_file, json_bytes(saved, indent=None))

    def read_checkpoint(self) -> Checkpoint:
        tensors, notes = read_tensors(self.checkpoint_file)
        method, optimizer = (
            {name.removeprefix(part): t for name, t in tensors.items() if name.startswith(part)}
            for part in ("method.", "optimizer.")
        )
        return Checkpoint(method, optimizer, Position(**notes))

    def write_checkpoint(
        self, method: "Method", optimizer: dict[str, "Tensor"], position: Position
    ) -> None:
        tensors = {f"method.{name}": value for name, value in method.state_dict().items()}
        tensors |= {f"optimizer.{name}": value for name, value in optimizer.items()}
        if not all(value.isfinite().all() for value in tensors.values()):
            raise not_finite(position.step)
        # The encoder goes first: a checkpoint at the last step vouches for the files before it.
        for name, content in method.encoder.files().items():
            write_bytes(self.folder / name, content)
        write_bytes(self.checkpoint_file, tensor_bytes(tensors, asdict(position)))

    def write_snapshot(self, epoch: int, features: "Tensor", digests: "Tensor") -> None:
        """Keep the features of a sample of images, to show later how they moved."""
        content = tensor_bytes({"features": features.half(), "digests": digests})
        write_bytes(self.folder / f"snapshot-{epoch:06d}.safetensors", content)

    def snapshots(self) -> dict[int, dict[str, "Tensor"]]:
        files = sorted(self.folder.glob("snapshot-*.safetensors"))
        return {int(file.stem.partition("-")[2]): read_tensors(file)[0] for file in files}

    def clear(self) -> None:
        """Delete the run's own files and nothing else. The settings stay, to mark the folder."""
        own = [self.checkpoint_file, self.folder / WEIGHTS, self.folder / SPEC, self.metrics_file]
        own += [self.images_file, self.store_file, *self.folder.glob("snapshot-*.safetensors")]
        for file in (*own, *self.tensorboard_folder.glob("events.out.tfevents.*")):
            file.unlink(missing_ok=True)
