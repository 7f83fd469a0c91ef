"""Connectivity (Definition 1, supplement F.3) and the information that two views share."""

import itertools
import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from dn2a.neighbors import nearest


def connectivity(
    views: Tensor, domains: Tensor, labels: Tensor | None = None, *, siblings: bool = False
) -> dict[str, float | None]:
    """How often a view's nearest view has its domain (AOR_α) and its class (AOR_β), and β / α.

    Args:
        views: V x N x D embeddings of V views of N images.
        domains, labels: N integers. A label of -1 is unknown; AOR_β is taken among the others.
        siblings: let a view find the other views of its own image, as equations S-26 and S-27 do.
    """
    z = normalize(views.flatten(0, 1).float(), dim=1)
    images = torch.arange(views.shape[1]).repeat(len(views))

    def overlap(names: Tensor) -> float | None:
        known = names[images] >= 0
        own, pool = images[known], z[known]
        if len(own.unique()) < 2:
            return None
        identity = torch.arange(len(own)) if siblings else own
        found = nearest(pool, pool, groups=(identity, identity)).indices[:, 0]
        return int((names[own[found]] == names[own]).sum()) / len(own)

    alpha, beta = overlap(domains), None if labels is None else overlap(labels)
    return {
        "aor_alpha": alpha,
        "aor_beta": beta,
        "c_s": beta / alpha if alpha and beta is not None else None,
    }


def shared_information(views: Tensor, temperature: float = 0.07) -> float:
    """I_NCE in nats: log N less the InfoNCE loss between successive views; at most log N."""
    z = normalize(views.float(), dim=2)
    rows = torch.arange(z.shape[1])
    losses = [cross_entropy(a @ b.T / temperature, rows) for a, b in itertools.pairwise(z)]
    return math.log(len(rows)) - float(torch.stack(losses).mean())
