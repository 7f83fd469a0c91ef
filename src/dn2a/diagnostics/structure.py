"""How the features of unaugmented images are arranged. A label of -1 is unknown."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from dn2a.neighbors import Search, centre_domains

_SPARE_IMAGES = 10


def grouping(features: Tensor, names: Tensor) -> float | None:
    """The share of the unit features' variance that `names` explain, less what chance would."""
    z = normalize(features[names >= 0], dim=1)
    groups = names[names >= 0].unique(return_inverse=True)[1]
    count, sizes = len(z), groups.bincount()
    if len(sizes) < 2 or count < len(sizes) + _SPARE_IMAGES or not z.var(dim=0).sum():
        return None
    means = torch.zeros(len(sizes), z.shape[1]).index_add_(0, groups, z) / sizes[:, None]
    within = (z - means[groups]).square().sum() / (count - len(sizes))
    return max(0.0, 1 - float(within / z.var(dim=0).sum()))


def neighbor_precision(
    features: Tensor, domains: Tensor, labels: Tensor
) -> dict[str, float | None]:
    """Among the labelled images, with domains centred: how often each search finds the class."""
    known = labels >= 0
    z = centre_domains(features.float(), domains)[known]
    domains, labels = domains[known], labels[known]
    names = ("in_domain", "plain", "double_lock")
    if len(labels.unique()) < 2 or len(z) < len(labels.unique()) + _SPARE_IMAGES:
        return dict.fromkeys([*names, "chance"])
    hits, tries = torch.zeros(3), torch.zeros(3)
    for rows in torch.arange(len(z)).split(1024):
        for place, (index, found) in enumerate(Search(z, domains, rows).compared(k=1).values()):
            hits[place] += (found & (labels[index] == labels[rows])).sum()
            tries[place] += found.sum()
    shares = [float(h / t) if t else None for h, t in zip(hits, tries, strict=True)]
    chance = float((labels.bincount() / len(labels)).square().sum())
    return {**dict(zip(names, shares, strict=True)), "chance": chance}


def tsne(features: Tensor) -> NDArray[np.float32]:
    """N x 2 t-SNE coordinates of the unit features."""
    from sklearn.manifold import TSNE

    z = normalize(features.float(), dim=1).numpy()
    if len(z) < 4 or z.std(axis=0).max() < 1e-6:
        return np.zeros((len(z), 2), np.float32)
    return TSNE(perplexity=min(30, len(z) / 4), max_iter=500, random_state=0).fit_transform(z)
