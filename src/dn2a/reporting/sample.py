"""The images that `diagnose` and `report` look at, embedded by a run, a model or a timm name."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dn2a._util.arrays import Integers
from dn2a.artifacts.encoders import EncoderName, NamedEncoder, open_encoder
from dn2a.artifacts.model import Model
from dn2a.augment import StrongAugment, Views, views_for
from dn2a.classify.workspace import Workspace
from dn2a.data.reading import Data, read_data
from dn2a.data.sampling import spread_sample
from dn2a.data.table import Table, codes
from dn2a.errors import DN2AError
from dn2a.settings import PretrainSettings

_MAX_IMAGES = 12_000


class Sample:
    """`data` is a sample of `everything`, and the tensors have a row for each of its images."""

    def __init__(self, what: EncoderName, data: Data | None) -> None:
        named = open_encoder(what)
        self.name = named.name if isinstance(what, Model) else Path(what).resolve().name
        self.model, self.run = model, run = named.model, named.run
        self.everything = _own_data(named) if data is None else read_data(data)
        chosen = self.everything[np.sort(spread_sample(self.everything, _MAX_IMAGES))]
        self.workspace = Workspace.open(chosen, named.encoder, sets_range=named.is_published)
        self.data = table = self.workspace.table
        self.encoder = self.workspace.encoder.network()

        settings = model.info["settings"] if model else run.settings if run else {"holdout": []}
        self.holdout = [domain for domain in settings["holdout"] if domain in set(table.domains)]
        self.is_source = torch.tensor(~table.in_domains(self.holdout) & (table.splits != "test"))
        if self.is_source.sum() < 2:
            raise DN2AError("diagnostics need at least two images from the source domains")
        self.is_unseen = torch.tensor(~np.isin(self.workspace.images.digests, named.seen.digests))
        own = model.classes if model else []
        self.classes = own + [name for name in table.classes if name not in own]
        self.features = torch.from_numpy(self.workspace.features)
        self.domains = torch.from_numpy(codes(table.domains))
        self.labels = torch.from_numpy(codes(table.labels, self.classes))

    @property
    def augment(self) -> Views:
        """A run's own augmentation, and otherwise the paper's."""
        if self.run is None:
            return StrongAugment(self.encoder.spec.image_size)
        shared = {k: v for k, v in self.run.settings.items() if k in PretrainSettings.model_fields}
        return views_for(PretrainSettings.from_values(shared))

    def suspects(self) -> tuple[Integers, list[str]]:
        """The source rows whose labels are most likely wrong, and the likelier classes."""
        rows = np.flatnonzero(self.is_source.numpy())
        # A tuned copy has learned the labels, the wrong ones too.
        frozen = np.hsplit(self.workspace.features, 1 + bool(self.encoder.tuned))[0]
        sources = replace(self.workspace, features=frozen)[rows]
        if len(classes := sources.table[sources.table.splits == "train"].classes) < 2:
            return rows[:0], []
        doubted, likelier = sources.suspects()
        return rows[doubted], [classes[other] for other in likelier]

    def from_sources(self, count: int) -> Tensor:
        """Rows of source images from all domains in turn, labelled ones first."""
        sources = self.is_source.nonzero()[:, 0]
        return sources[spread_sample(self.data[sources.numpy()], count)]

    def pixels(self, rows: Tensor, side: int) -> Tensor:
        images = self.workspace.images[rows.numpy()]
        return torch.from_numpy(images.pixels(side, self.encoder.spec.pixel_rules))


def _own_data(named: NamedEncoder) -> Table:
    saved = named.run.read_images().data if named.run else None
    origin = named.model.info["data"] if named.model else saved.origin if saved else None
    gone = [path for path in np.ravel(origin["data"]) if not Path(path).exists()] if origin else []
    if origin and not gone:
        return read_data(**origin)
    if saved and Path(saved.paths[0]).exists():
        return saved
    cause = f"{gone[0]} is gone" if gone else "this encoder names no folder or manifest of its own"
    raise DN2AError(f"{cause}; name the images with --data")
