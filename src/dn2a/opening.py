"""Opening whatever a user names as an encoder: a run, a model or a timm name."""

import copy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dn2a.console import notice
from dn2a.data.dataset import Dataset
from dn2a.data.survey import Survey
from dn2a.embedding import embed_files
from dn2a.errors import DN2AError
from dn2a.files import PathLike
from dn2a.model import MODEL, Model, is_run, load
from dn2a.networks.encoder import DEFAULT_ENCODER, Encoder
from dn2a.run import Run
from dn2a.settings import EncoderSettings

EncoderName = PathLike | Run | Model


class Opened(NamedTuple):
    """An encoder, its name for the record, and the digests of the user's images that trained it."""

    encoder: Encoder
    name: str
    trained_on: NDArray[np.int64]
    is_published: bool = False

    def embed(self, data: Dataset) -> tuple[Dataset, Survey, Tensor]:
        """The readable images of `data`, with their files and features."""
        files = Survey.of(data.paths)
        self.encoder.adopt_intensity(files[data.splits != "val"].intensity)
        features = embed_files(self.encoder, files)
        files.report_unreadable()
        if (readable := files.readable).all():
            return data, files, features
        return data[readable], files[readable], features[torch.from_numpy(readable)]


def open_encoder(name: EncoderName | None, settings: EncoderSettings | None = None) -> Opened:
    name, settings = name or DEFAULT_ENCODER, settings or EncoderSettings()
    if isinstance(name, Model):
        opened = _of_model(name)
    elif (Path(name) / MODEL).is_file():
        opened = _of_model(load(name))
    elif is_run(Path(name)):
        run = Run(Path(name))
        if (done := len(run.metrics)) < run.settings["epochs"]:
            notice(
                f"Note: {run.folder} is unfinished, at epoch {done} of {run.settings['epochs']}."
            )
        trained_on = run.read_images().trained_on
        opened = Opened(Encoder.load(run.folder), run.folder.resolve().name, trained_on)
    else:
        values = settings.model_dump(include=set(EncoderSettings.model_fields))
        encoder = Encoder.create(str(name), **values)
        return Opened(encoder, str(name), np.zeros(0, np.int64), is_published=True)
    size = opened.encoder.spec.image_size
    rebuilt = settings.weights or settings.outlines or not settings.pretrained
    if rebuilt or settings.image_size not in (None, size):
        raise DN2AError(
            "image_size, weights, pretrained and outlines apply to a timm name, not a run or model"
        )
    return opened


def _of_model(model: Model) -> Opened:
    changed = model.info["encoder_saw_sources"] or model.info["classifier"] == "finetune"
    encoder = copy.copy(model.encoder)  # so that adopting a range leaves the model as it is
    return Opened(encoder, model.info["encoder"], model.seen.digests[: None if changed else 0])


def open_model(model: PathLike | Model) -> Model:
    return model if isinstance(model, Model) else load(model)
