"""What a method is: a module whose forward turns a batch into a loss."""

from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from dn2a.augment import views_for
from dn2a.augment.clutter import cluttered
from dn2a.distributed import gather, own_part
from dn2a.networks.encoder import Encoder
from dn2a.networks.outline_net import OutlineNet
from dn2a.networks.projection import mlp
from dn2a.settings import PretrainSettings


class Batch(NamedTuple):
    """One step's input. Of the B images of the global batch, this process encodes b."""

    images: Tensor  # b x 3 x H x W, uint8
    noise: Tensor  # view_count x b x noise_size, uniform in [0, 1)
    domains: Tensor  # B
    rows: Tensor  # B, each image's place among the training images
    progress: Tensor  # the share of the steps already taken
    labels: Tensor | None = None  # B, only for a method that declares itself an oracle


class Output(NamedTuple):
    """The loss of the global batch, scalars to log, and B x D embeddings for the monitors."""

    loss: Tensor
    metrics: dict[str, Tensor]
    embeddings: Tensor


class Sources(NamedTuple):
    """How much training data there is."""

    images: int
    domains: int


class Embedded(NamedTuple):
    """All training images, unaugmented."""

    features: Tensor
    domains: Tensor
    groups: Tensor
    pixels: Iterator[Tensor]  # uint8 batches, read only if iterated


class Method(nn.Module):
    """Base class of the pretraining methods.

    `forward` must keep shapes fixed and read nothing back to the host. State that is to survive
    a resume belongs in parameters and buffers. torch's generator is seeded anew at each step,
    alike in all processes.
    """

    Settings: ClassVar[type[PretrainSettings]] = PretrainSettings
    view_count: ClassVar[int] = 2
    shrinks_views: ClassVar[bool] = True  # obeys `view_scale`
    is_oracle = False

    def __init__(self, encoder: Encoder, settings: PretrainSettings, sources: Sources) -> None:
        super().__init__()
        self.encoder, self.settings, self.sources = encoder, settings, sources
        shrinks = self.shrinks_views and settings.view_scale < 1 and encoder.accept_any_size()
        if settings.pretrained or settings.weights or settings.start_from:
            encoder.freeze(settings.frozen_share, settings.freeze_batch_norm)
        if isinstance(encoder.backbone, OutlineNet) and not settings.keeps_colour:
            encoder.backbone.colourless_share = 0.5
        self.augment = views_for(settings, settings.view_scale if shrinks else 1)
        self.head = self.make_head()

    def make_head(self) -> nn.Module:
        width, settings = self.encoder.width, self.settings
        return mlp(width, width, settings.projection_size, norm=settings.head_norm)

    def views(self, batch: Batch) -> Tensor:
        """All views of this process's images, first views first."""
        images = batch.images.repeat(self.view_count, 1, 1, 1)
        views: Tensor = self.augment(images, batch.noise.flatten(0, 1))
        if not (share := self.settings.clutter):
            return views
        # Among the global batch, so that the views do not depend on the number of processes.
        parts = enumerate(views.chunk(self.view_count), start=1)
        return torch.cat([own_part(cluttered(gather(part), share, step)) for step, part in parts])

    def project(self, views: Tensor) -> list[Tensor]:
        """The global batch's float32 embeddings, one B x D tensor a view."""
        return self.by_view(self.head(self.encoder(views)))

    def by_view(self, rows: Tensor) -> list[Tensor]:
        """From this process's rows for all views, the global batch's for each, as float32."""
        return [gather(part) for part in rows.float().chunk(self.view_count)]

    def forward(self, batch: Batch) -> Output:
        raise NotImplementedError

    def after_step(self, progress: Tensor) -> None:
        """Called without gradients after each update of the weights."""

    def before_epoch(self, epoch: int, embed_all: Callable[[], Embedded]) -> None:
        """Called without gradients. Epochs count from zero."""
