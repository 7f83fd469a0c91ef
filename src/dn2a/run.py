"""A run: the folder that pretraining writes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dn2a.data.dataset import COLUMNS, Dataset
from dn2a.files import json_bytes, read_json, reading, write_bytes
from dn2a.networks.encoder import SPEC, WEIGHTS
from dn2a.tensors import read_tensors, tensor_bytes

SETTINGS = "settings.json"


@dataclass(frozen=True)
class RunImages:
    """A run's images in the store's order: the training images, then the validation images."""

    data: Dataset
    digests: NDArray[np.int64]
    intensity: tuple[float, float] | None
    inherited: list[int]  # digests of the images that the starting weights were trained on

    @property
    def training_count(self) -> int:
        return int((self.data.splits == "train").sum())

    @property
    def trained_on(self) -> NDArray[np.int64]:
        inherited = np.array(self.inherited, dtype=np.int64)
        return np.union1d(self.digests[: self.training_count], inherited)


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
    def metrics(self) -> list[dict[str, float]]:
        """One entry for each finished epoch."""
        if not self.metrics_file.exists():
            return []
        with reading(self.metrics_file):
            return [json.loads(line) for line in self.metrics_file.read_text().splitlines()]

    def write_metrics(self, metrics: list[dict[str, float]]) -> None:
        write_bytes(self.metrics_file, "".join(json.dumps(m) + "\n" for m in metrics).encode())

    def read_images(self) -> RunImages:
        saved = read_json(self.images_file)
        with reading(self.images_file):
            paths, domains, labels, groups, splits = (np.array(saved[c], object) for c in COLUMNS)
            data = Dataset(paths, domains, labels, groups, splits, saved["origin"])
            intensity = saved["intensity"] and tuple(saved["intensity"])
            digests = np.array(saved["digests"], dtype=np.int64)
            return RunImages(data, digests, intensity, saved["inherited"])

    def write_images(self, images: RunImages) -> None:
        saved = {name: getattr(images.data, name).tolist() for name in COLUMNS}
        saved |= {"digests": images.digests.tolist(), "origin": images.data.origin}
        saved |= {"intensity": images.intensity, "inherited": images.inherited}
        write_bytes(self.images_file, json_bytes(saved, indent=None))

    def write_snapshot(self, epoch: int, features: Tensor, digests: Tensor) -> None:
        """Keep the features of a sample of images, to show later how they moved."""
        content = tensor_bytes({"features": features.half(), "digests": digests})
        write_bytes(self.folder / f"snapshot-{epoch:06d}.safetensors", content)

    def snapshots(self) -> dict[int, dict[str, Tensor]]:
        files = sorted(self.folder.glob("snapshot-*.safetensors"))
        return {int(file.stem.partition("-")[2]): read_tensors(file)[0] for file in files}

    def clear(self) -> None:
        """Delete the run's own files and nothing else. The settings stay, to mark the folder."""
        own = [self.checkpoint_file, self.folder / WEIGHTS, self.folder / SPEC, self.metrics_file]
        own += [self.images_file, self.store_file, *self.folder.glob("snapshot-*.safetensors")]
        for file in (*own, *self.tensorboard_folder.glob("events.out.tfevents.*")):
            file.unlink(missing_ok=True)
