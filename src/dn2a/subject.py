"""What `diagnose` and `report` look at: an encoder, perhaps a run or a model, and their images."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dn2a.augment import StrongAugment, Views, views_for
from dn2a.data.dataset import Dataset, codes
from dn2a.data.reading import Data, read_data
from dn2a.data.sheets import decode_stack
from dn2a.data.splits import spread_sample
from dn2a.errors import DN2AError
from dn2a.model import MODEL, Model, is_run, load
from dn2a.networks.encoder import Encoder
from dn2a.opening import EncoderName, open_encoder
from dn2a.run import Run
from dn2a.settings import PretrainSettings

_MAX_IMAGES = 12_000


@dataclass(frozen=True)
class Subject:
    """`data` is a sample of `everything`, and the tensors have a row for each of its images."""

    name: str
    encoder: Encoder
    model: Model | None
    run: Run | None
    everything: Dataset
    data: Dataset
    features: Tensor
    domains: Tensor
    labels: Tensor
    classes: list[str]
    holdout: list[str]
    is_source: Tensor
    is_unseen: Tensor  # neither the encoder nor the classifier was trained on it

    @classmethod
    def open(cls, what: EncoderName, data: Data | None) -> "Subject":
        folder = None if isinstance(what, Model) else Path(what)
        model = (
            what if isinstance(what, Model) else load(what) if Path(what, MODEL).is_file() else None
        )
        run = Run(folder) if folder and is_run(folder) else None
        opened = open_encoder(model or what)
        everything = _own_data(model, run) if data is None else read_data(data)
        rows = np.sort(spread_sample(everything, _MAX_IMAGES))
        sample, files, features = opened.embed(everything[rows])

        settings = model.info["settings"] if model else run.settings if run else {"holdout": []}
        holdout = [domain for domain in settings["holdout"] if domain in set(sample.domains)]
        is_source = ~sample.in_domains(holdout) & (sample.splits != "test")
        if is_source.sum() < 2:
            raise DN2AError("diagnostics need at least two images from the source domains")
        own = model.classes if model else []
        classes = own + [name for name in sample.classes if name not in own]
        seen = model.seen.digests if model else opened.trained_on
        return cls(
            name=folder.resolve().name if folder else opened.name,
            encoder=opened.encoder,
            model=model,
            run=run,
            everything=everything,
            data=sample,
            features=features,
            domains=torch.from_numpy(codes(sample.domains)),
            labels=torch.from_numpy(codes(sample.labels, classes)),
            classes=classes,
            holdout=holdout,
            is_source=torch.from_numpy(is_source),
            is_unseen=torch.from_numpy(~np.isin(files.digests, seen)),
        )

    @property
    def augment(self) -> Views:
        """A run's own augmentation, and otherwise the paper's."""
        if self.run is None:
            return StrongAugment(self.encoder.spec.image_size)
        shared = {k: v for k, v in self.run.settings.items() if k in PretrainSettings.model_fields}
        return views_for(PretrainSettings.from_values(shared))

    def source_sample(self, count: int) -> Tensor:
        """Rows of source images from all domains in turn, labelled ones first."""
        sources = self.is_source.nonzero()[:, 0]
        return sources[spread_sample(self.data[sources.numpy()], count)]

    def pixels(self, rows: Tensor, side: int) -> Tensor:
        return decode_stack(self.data.paths[rows.numpy()], side, self.encoder.spec.intensity)


def _own_data(model: Model | None, run: Run | None) -> Dataset:
    saved = run.read_images().data if run else None
    origin = model.info["data"] if model else saved.origin if saved else None
    if origin and Path(origin["data"]).exists():
        return read_data(**origin)
    if saved and Path(saved.paths[0]).exists():
        return saved
    moved = f"{origin['data']} is gone" if origin else "this encoder has no images of its own"
    raise DN2AError(f"{moved}; name the images with --data")
