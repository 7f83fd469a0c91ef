"""Which images are most worth labelling."""

import heapq

import torch
from torch import Tensor

from dn2a.graph import originals
from dn2a.neighbors import centre_domains

_CANDIDATES = 8000


def choose(
    features: Tensor, domains: Tensor, labelled: Tensor, count: int, seed: int = 0
) -> Tensor:
    """Up to `count` unlabelled rows, best first, that together lie near as many images as can be.

    Domains are centred first, so that one label serves its look-alikes in all of them.
    """
    z = centre_domains(features, domains)
    node = originals(z, domains)
    taken, free = node[labelled].unique(), node.unique()
    free = free[~torch.isin(free, taken)]
    free = free[torch.randperm(len(free), generator=torch.Generator().manual_seed(seed))]
    free = free[: max(_CANDIDATES, 2 * count)]
    crowd = z[free[:_CANDIDATES]]
    covered = torch.zeros(len(crowd))
    for block in z[taken].split(1024) if len(taken) else ():
        covered = covered.maximum((block @ crowd.T).amax(dim=0))

    def gains(rows: Tensor) -> list[float]:
        return (z[rows] @ crowd.T).sub_(covered).clamp_(min=0).sum(dim=1).tolist()

    # Gains only shrink, so a row that still leads after its update is the best one.
    queue = [
        (-gain, row)
        for block in free.split(1024)
        for gain, row in zip(gains(block), block.tolist(), strict=True)
    ]
    heapq.heapify(queue)
    chosen: list[int] = []
    while queue and len(chosen) < count:
        rows = [heapq.heappop(queue)[1] for _ in range(min(32, len(queue)))]
        for gain, row in zip(gains(torch.tensor(rows)), rows, strict=True):
            heapq.heappush(queue, (-gain, row))
        if queue[0][1] in rows:
            chosen.append(heapq.heappop(queue)[1])
            covered = covered.maximum(crowd @ z[chosen[-1]])
    return torch.tensor(chosen, dtype=torch.long)
