"""A model: an encoder and a classifier, in one folder that needs nothing else."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dn2a._util.arrays import Floats
from dn2a._util.file_sets import replace_set, restore_set, whole_set
from dn2a._util.files import PathLike, check_ours, claiming, json_bytes, read_json, reading
from dn2a._util.notices import warn
from dn2a._util.outputs import refuse_inputs
from dn2a._util.results import Listing, Tabular, columns_of, html_table
from dn2a._util.tensor_files import read_arrays, tensor_bytes
from dn2a.artifacts.model_summary import summary
from dn2a.artifacts.run import is_run
from dn2a.artifacts.seen import Seen
from dn2a.classify.classifier import Classifier
from dn2a.data.frames import Renamed
from dn2a.data.image_set import ImageSet
from dn2a.data.names import UNKNOWN, UNREADABLE, as_class
from dn2a.data.reading import Images, list_images
from dn2a.errors import DN2AError
from dn2a.features.embedder import Embedder
from dn2a.features.packed import GRAPH, TUNED_GRAPH, load_encoder
from dn2a.networks.spec import SPEC, TUNED, WEIGHTS, AnyEncoder

MODEL, _CLASSIFIER, _SEEN = "model.json", "classifier.safetensors", "seen.safetensors"
_FILES = (_CLASSIFIER, _SEEN, WEIGHTS, SPEC, TUNED, GRAPH, TUNED_GRAPH, MODEL)
_GOOD_ACCURACY, _FEWEST_TO_DOUBT = 90, 5


class Prediction(NamedTuple):
    """An image's class, or "unknown" or "unreadable"; the latter has no confidence.

    For an image in memory, `path` is a name such as `<image 3>`.
    """

    path: str
    label: str
    confidence: float | None


@dataclass(eq=False)
class Model(Tabular):
    """What `fit` makes and `load` opens. `info` is the content of `model.json`."""

    encoder: AnyEncoder
    classifier: Classifier
    seen: Seen
    info: dict[str, Any]

    def __repr__(self) -> str:
        return f"Model({self.encoder.spec.timm['model_name']}, classes={self.classes})"

    @property
    def _columns(self) -> Any:  # type: ignore[override]
        return columns_of(("class", "labels"), self.info["labels"].items())

    def _repr_html_(self) -> str:
        return html_table(self._columns, " ".join(self.summary()))

    @property
    def classes(self) -> list[str]:
        return list(self.info["classes"])

    def summary(self) -> list[str]:
        """What was fitted, and what to expect of it, as sentences."""
        return summary(self.info)

    @property
    def source_classes(self) -> dict[str, int]:
        """How many training images it gives each class. Format 1 knows only the labels' counts."""
        return dict(self.info.get("predicted", self.info["labels"]))

    @property
    def accuracy_in_sources(self) -> float:
        """As a share. Where `fit` could not tell, that of a good model."""
        return self.info["estimate"].get("known", _GOOD_ACCURACY) / 100

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self.encoder)

    def _embedded(
        self, given: Images, devices: int = 1, columns: Renamed = None
    ) -> tuple[ImageSet, Floats]:
        """The images, and the embeddings of the readable ones."""
        images = ImageSet.examine(list_images(given, columns).images, self.encoder.spec.pixel_rules)
        return images, self._embedder.embed(images, devices)[images.readable]

    def embed(self, images: Images) -> Floats:
        """N x D pooled features, a row for each image given. All must be readable."""
        read, features = self._embedded(images)
        for row in np.flatnonzero(~read.readable):
            raise DN2AError(f"{read.sources[row]} is unreadable ({read.problems[row]})")
        return features

    def predict_proba(self, images: Images) -> Floats:
        """N x len(classes), a row for each image given. That of an unreadable one is NaN."""
        read, features = self._embedded(images)
        read.report_unreadable(limit=1)
        probabilities = np.full((len(read), len(self.classes)), np.nan)
        probabilities[read.readable] = self.classifier.probabilities(features)
        return probabilities

    def predict(
        self,
        images: Images,
        *,
        unknown: bool = False,
        adapt: bool = False,
        devices: int = 1,
        columns: Renamed = None,
    ) -> Listing[Prediction]:
        """Classify paths, bytes, Pillow images, arrays or tensors: a row for each image given.

        Args:
            unknown: answer "unknown" for an image that is unlike every class.
            adapt: first adapt to these images, which must be many and of one domain. A prediction
                then depends on the other images.
        """
        if unknown and self.info["calibrated_on"] == "nothing":
            raise DN2AError(
                "--unknown needs a calibrated model; fit with more labels a class, or for finetune "
                "with a val split"
            )
        read, features = self._embedded(images, devices, columns)
        read.report_unreadable(limit=1)
        classifier = self.classifier_adapted_to(features) if adapt else self.classifier
        if len(features) >= _FEWEST_TO_DOUBT:
            self._warn_of_doubts(features)
        probabilities = classifier.probabilities(features)
        own_answers = {UNKNOWN: unknown, UNREADABLE: not read.readable.all()}
        classes = [as_class(c) if own_answers.get(c.casefold()) else c for c in self.classes]
        for name in set(classes) - set(self.classes):  # in a model of version 0.1.0
            warn(f"One of the model's classes is called {name!r} here, to tell it from our answer.")
        answers = np.array(classes, dtype=object)[probabilities.argmax(axis=1)]
        if unknown:
            answers[self.classifier.is_strange(features)] = UNKNOWN
        labels, confidences = np.full(len(read), UNREADABLE, object), np.full(len(read), None)
        labels[read.readable], confidences[read.readable] = answers, probabilities.max(axis=1)
        rows = Listing(map(Prediction, map(str, read.sources), labels, confidences))
        return rows.shown_as(columns_of(Prediction._fields, rows))

    def _warn_of_doubts(self, features: Floats) -> None:
        from dn2a.classify.advice import warning_for  # with SciPy, which one image should not await

        if doubt := warning_for(self.classifier, features, self.accuracy_in_sources, self.classes):
            warn(doubt)

    def classifier_adapted_to(self, features: Floats) -> Classifier:
        from dn2a.classify.adapted import adapted

        rows = np.arange(len(features))
        return adapted(self.classifier, features, np.full_like(rows, -1), rows).classifier

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the model's folder, which `dn2a.load` opens."""
        with claiming_model(folder, overwrite):
            self.write(Path(folder), overwrite)

    def write(self, folder: Path, overwrite: bool = False) -> None:
        """Within `claiming_model`: replace the folder's model whole, or not at all."""
        files = {
            _CLASSIFIER: tensor_bytes(self.classifier.arrays),
            _SEEN: tensor_bytes(self.seen._asdict()),
        }
        files |= self.encoder.files()
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        files[MODEL] = json_bytes({**self.info, "sha256": hashes})
        replace_set(folder, files, lambda: _check_free(folder, overwrite))
        for name in set(_FILES) - files.keys():
            (folder / name).unlink(missing_ok=True)


def _check_free(folder: Path, overwrite: bool) -> None:
    if (folder / MODEL).exists():
        check_ours(folder, MODEL, "model")
        if not overwrite:
            raise DN2AError(f"{folder} holds a model; choose another --out or pass --overwrite")
    elif strangers := [name for name in _FILES if os.path.lexists(folder / name)]:
        raise DN2AError(f"{folder / strangers[0]} is not part of a model; choose another --out")


@contextmanager
def claiming_model(out: PathLike, overwrite: bool, inputs: Iterable[object] = ()) -> Iterator[None]:
    """Be the only writer of a model's folder, of which the command reads nothing."""
    folder = Path(out)
    refuse_inputs([folder, *(folder / name for name in _FILES)] * (folder / MODEL).exists(), inputs)
    with claiming(folder, MODEL, "model"):
        restore_set(folder, _FILES)
        _check_free(folder, overwrite)
        yield


def _checked_content(file: Path, expected: str) -> bytes:
    with reading(file):
        content = file.read_bytes()
    if hashlib.sha256(content).hexdigest() != expected:
        raise DN2AError(f"{file} is damaged or belongs to another model")
    return content


def load(folder: PathLike | Model) -> Model:
    """Open a model's folder. Needs no network."""
    if isinstance(folder, Model):
        return folder
    folder = whole_set(Path(folder), MODEL)
    if not (folder / MODEL).is_file():
        hint = "it is a run, so fit a classifier on it first" if is_run(folder) else f"no {MODEL}"
        raise DN2AError(f"{folder} is not a model: {hint if folder.exists() else 'no such folder'}")
    info = read_json(folder / MODEL)
    with reading(folder / MODEL):
        hashes = info.pop("sha256")
        with ThreadPoolExecutor() as pool:
            read = pool.map(
                _checked_content, (folder / Path(n).name for n in hashes), hashes.values()
            )
            contents = dict(zip(hashes, read, strict=True))
        arrays, seen = (read_arrays(folder / n, contents[n])[0] for n in (_CLASSIFIER, _SEEN))
        encoder = load_encoder(folder, contents, arrays["weight"].shape[1], hashes)
        if len(info["classes"]) != len(arrays["prototypes"]):
            raise ValueError("its classes do not match the classifier")
        if "by_encoder" not in seen:  # format 1 lists the sources, then what only the encoder saw
            changed = info["encoder_saw_sources"] or info["classifier"] == "finetune"
            places = np.arange(len(seen["digests"]))
            seen["by_encoder"] = changed | (places >= sum(info["sources"].values()))
        seen.setdefault("left_out", np.full(len(seen["digests"]), -1))
        return Model(encoder, Classifier(**arrays), Seen(**seen), info)
