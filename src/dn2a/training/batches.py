"""Batches as a function of the seed and the step, whatever the number of processes."""

import functools

import numpy as np
import torch
from numpy.typing import NDArray

from dn2a import distributed
from dn2a.data.store import ImageStore, to_device
from dn2a.data.table import codes
from dn2a.errors import DN2AError
from dn2a.methods import Batch, Method
from dn2a.training.state import TrainingImages


class Batches:
    """Each epoch is a new shuffle of the pooled sources; a last, smaller batch is dropped."""

    def __init__(
        self, method: Method, images: TrainingImages, store: ImageStore, device: torch.device
    ) -> None:
        self._store, self._device = store, device
        self._seed, self._count = method.settings.seed, images.training_count
        self._noise_shape = (method.view_count, method.augment.noise_size)
        self.size = min(method.settings.batch_size, self._count)
        self.per_epoch = self._count // self.size
        self.total = self.per_epoch * method.settings.epochs
        training = images.data[: self._count]
        self.domains = to_device(codes(training.domains), device)
        self._labels = to_device(codes(training.labels), device) if method.is_oracle else None
        if method.is_oracle and not training.labelled.all():
            raise DN2AError("an oracle setting needs a label for every training image")

        share, rest = divmod(self.size, distributed.world_size())
        if rest:
            raise DN2AError(
                f"a batch of {self.size} does not divide among {distributed.world_size()} "
                "processes; change batch_size"
            )
        self._own = slice(share * distributed.rank(), share * (distributed.rank() + 1))

    def __getitem__(self, step: int) -> Batch:
        epoch, place = divmod(step, self.per_epoch)
        order = _shuffled(self._seed, epoch, self._count)
        rows = order[place * self.size : (place + 1) * self.size]
        views, numbers = self._noise_shape
        random = np.random.default_rng([self._seed, 1, step])
        noise = random.random((views, self.size, numbers), dtype=np.float32)[:, self._own].copy()
        index = to_device(rows, self._device)
        return Batch(
            images=self._store[rows[self._own]],
            noise=to_device(noise, self._device),
            domains=self.domains[index],
            rows=index,
            progress=torch.full((), step / self.total, device=self._device),
            labels=None if self._labels is None else self._labels[index],
        )


@functools.lru_cache(maxsize=1)
def _shuffled(seed: int, epoch: int, count: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)
