"""What is measured while training. Labels enter here only, and nothing flows back."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from dn2a._util.hardware import autocast, stacked
from dn2a.data.store import ImageStore
from dn2a.data.table import codes, group_codes
from dn2a.methods import Batch, Method
from dn2a.neighbors import batch_search, nearest
from dn2a.training.state import TrainingImages

_SAMPLE = 768


class Monitors:
    def __init__(
        self, method: Method, images: TrainingImages, store: ImageStore, device: torch.device
    ) -> None:
        self._method, self._store, self._device = method, store, device
        data, count = images.data, images.training_count
        self._labels = torch.from_numpy(codes(data.labels)).to(device)
        self._groups = torch.from_numpy(group_codes(data.groups)).to(device)

        shuffled = np.random.default_rng(0).permutation(len(data))
        shuffled = shuffled[np.argsort(~data.labelled[shuffled], kind="stable")]
        self.sample = shuffled[shuffled < count][: min(_SAMPLE, max(count // 4, 128))]
        self._validation = shuffled[(shuffled >= count) & data.labelled[shuffled]][: _SAMPLE // 2]

    @torch.no_grad()
    def on_batch(self, batch: Batch, embeddings: Tensor) -> dict[str, Tensor]:
        """Counts of hits and tries (`name`, `name/of`) that become shares at the epoch's end."""
        z, labels = normalize(embeddings.detach().float(), dim=1), self._labels[batch.rows]
        one = torch.ones((), device=z.device)
        # Near 1 for embeddings spread over the sphere, 0 when they have collapsed to a point.
        counts = {"spread": z.var(dim=0, correction=0).sum().sqrt(), "spread/of": one}

        closest = nearest(z, z, groups=(batch.rows, batch.rows)).indices[:, 0]
        counts["same_domain"] = (batch.domains[closest] == batch.domains).float().mean()
        counts["same_domain/of"] = one

        settings = self._method.settings
        search = batch_search(z, batch.domains, getattr(settings, "centre", False))
        names = ("in_domain_precision", "plain_precision", "neighbor_precision")
        searches = dict(
            zip(names, search.compared(getattr(settings, "k", 1)).values(), strict=True)
        )
        searches["same_class"] = closest, torch.ones_like(labels, dtype=torch.bool)
        for name, (index, found) in searches.items():
            judged = found & (labels >= 0) & (labels[index] >= 0)
            counts[name] = (judged & (labels[index] == labels)).sum().float()
            counts[f"{name}/of"] = judged.sum().float()
        return counts

    @torch.no_grad()
    def features(self, rows: NDArray[np.int64]) -> Tensor:
        """Features of stored images, unaugmented, without touching BatchNorm's statistics."""
        encoder = self._method.encoder.eval().centre_cropping()

        def block(start: int) -> Tensor:
            pixels = self._store[rows[start : start + 128]].float()
            pixels = interpolate(pixels, encoder.spec.resize, mode="bilinear", antialias=True)
            with autocast(self._device):
                features: Tensor = encoder(encoder.centre_crop(pixels.round().to(torch.uint8)))
            return features.float()

        whole = stacked(map(block, range(0, len(rows), 128)), len(rows))
        self._method.encoder.train()
        return whole

    def source_knn(self, sample_features: Tensor) -> dict[str, float]:
        """Nearest-neighbour accuracy of the validation images, among a sample of training images.

        With no validation split, each image of the sample is left out in turn, with its group.
        """
        has_split = len(self._validation) > 0
        queries = self._validation if has_split else self.sample
        features = self.features(queries) if has_split else sample_features
        known = self._labels[self.sample] >= 0
        if not known.any():
            return {}
        truth, bank = self._labels[queries], self._labels[self.sample][known]
        groups = self._groups[queries], self._groups[self.sample][known]
        found = nearest(normalize(features), normalize(sample_features[known]), groups=groups)
        right = (bank[found.indices[:, 0]] == truth)[(truth >= 0) & found.valid[:, 0]]
        return {"source_knn": 100 * right.float().mean().item()} if len(right) else {}
