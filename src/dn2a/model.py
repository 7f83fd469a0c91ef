"""A model: an encoder and a classifier, in one folder that needs nothing else."""

import hashlib
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from dn2a.data.reading import Images, as_files
from dn2a.data.survey import Survey
from dn2a.embedding import embed_files
from dn2a.errors import DN2AError
from dn2a.files import PathLike, json_bytes, read_json, reading, replacing
from dn2a.head import Head
from dn2a.networks.encoder import Encoder
from dn2a.tensors import read_tensors, tensor_bytes

MODEL, _HEAD, _SEEN = "model.json", "classifier.safetensors", "seen.safetensors"
UNKNOWN, UNREADABLE = "unknown", "unreadable"


class Prediction(NamedTuple):
    """A file's class, or "unknown" or "unreadable"; the latter has no confidence."""

    path: str
    label: str
    confidence: float | None


class Seen(NamedTuple):
    """Digests of the images that shaped the model, and the class each was given, or -1."""

    digests: NDArray[np.int64]
    labels: NDArray[np.int64]


@dataclass
class Model:
    """What `fit` makes and `load` opens. `info` is the content of `model.json`."""

    encoder: Encoder
    head: Head
    seen: Seen
    info: dict[str, Any]

    def __repr__(self) -> str:
        return f"Model({self.encoder.spec.timm['model_name']}, classes={self.classes})"

    @property
    def classes(self) -> list[str]:
        return list(self.info["classes"])

    def embed(self, images: Images) -> NDArray[np.float32]:
        """N x D pooled features of the images, which must all be readable."""
        with as_files(images) as paths:
            files = Survey.of(paths)
            features = embed_files(self.encoder, files)
        for row in np.flatnonzero(~files.readable):
            raise DN2AError(f"{files.paths[row]} is unreadable ({files.problems[row]})")
        return features.numpy()

    def predict(
        self,
        images: Images,
        *,
        unknown: bool = False,
        adapt: bool = False,
        devices: int = 1,
        columns: Mapping[str, str] | None = None,
    ) -> list[Prediction]:
        """Classify files, folders, a manifest or Pillow images, in their order.

        Args:
            unknown: answer "unknown" for an image that is unlike every class.
            adapt: centre on these images, which must be many and of one domain. A prediction then
                depends on the other images.
        """
        if unknown and self.info["calibrated_on"] == "nothing":
            raise DN2AError(
                "--unknown needs a calibrated model; fit with more labels a class, or for finetune "
                "with a val split"
            )
        with as_files(images, columns) as paths:
            files = Survey.of(paths)
            features = embed_files(self.encoder, files, devices)
        files.report_unreadable(limit=1)
        rows = np.flatnonzero(files.readable)
        features = self.adapted(features[rows]) if adapt else features[rows]
        confidences, best = self.head.logits(features).softmax(dim=1).max(dim=1)
        labels = np.array(self.classes, dtype=object)[best.numpy()]
        if unknown:
            labels[(self.head.familiarity(features) < self.head.familiar_above).numpy()] = UNKNOWN
        predictions = [Prediction(path, UNREADABLE, None) for path in files.paths]
        for row, label, confidence in zip(rows, labels, confidences.tolist(), strict=True):
            predictions[row] = Prediction(files.paths[row], label, confidence)
        return predictions

    def adapted(self, features: torch.Tensor) -> torch.Tensor:
        if len(features) < (needed := max(20, 2 * len(self.classes))):
            raise DN2AError(f"--adapt needs at least {needed} images, from a mix of classes")
        return self.head.adapted(features)

    def save(self, folder: Path) -> None:
        """Write all files aside before any takes its name, so a failure keeps the old model."""
        seen = {name: torch.from_numpy(values) for name, values in self.seen._asdict().items()}
        files = {_HEAD: tensor_bytes(self.head.state_dict()), _SEEN: tensor_bytes(seen)}
        files |= self.encoder.files()
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        files[MODEL] = json_bytes({**self.info, "sha256": hashes})
        with ExitStack() as renames:
            for name, content in files.items():
                renames.enter_context(replacing(folder / name)).write_bytes(content)


def load(folder: PathLike) -> Model:
    """Open a model's folder. Needs no network."""
    folder = Path(folder)
    if not (folder / MODEL).is_file():
        hint = "it is a run, so fit a classifier on it first" if is_run(folder) else f"no {MODEL}"
        raise DN2AError(f"{folder} is not a model: {hint if folder.exists() else 'no such folder'}")
    info = read_json(folder / MODEL)
    encoder = Encoder.load(folder)
    with reading(folder / MODEL):
        head = Head.from_tensors(read_tensors(folder / _HEAD)[0])
        seen = Seen(**{name: t.numpy() for name, t in read_tensors(folder / _SEEN)[0].items()})
        for name, expected in info.pop("sha256").items():
            with (folder / Path(name).name).open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != expected:
                    raise DN2AError(f"{folder / name} is damaged or belongs to another model")
        if len(info["classes"]) != head.class_count:
            raise ValueError("its classes do not match the classifier")
    return Model(encoder, head, seen, info)


def is_run(folder: Path) -> bool:
    return (folder / "settings.json").is_file()


def in_words(expected: dict[str, Any]) -> str:
    """The estimate that `fit` saved, as a sentence."""
    if "reason" in expected:
        return f"No estimate for a new domain: {expected['reason']}."
    caveat = " The encoder was trained on these sources, so this is optimistic."
    return (
        f"Expect about {expected['accuracy']:.0f}% accuracy in a new domain (80% interval: "
        f"{expected['low']:.0f} to {expected['high']:.0f}%), from leaving out each of "
        f"{len(expected['sources'])} sources in turn.{caveat if expected['optimistic'] else ''}"
    )
