"""Which images are most worth labelling."""

import heapq

import numpy as np

from dn2a._util.arrays import Integers, Mask, products, random_rows
from dn2a.classify.graph import Graph
from dn2a.neighbors import nearest

_CANDIDATES = 8000


def most_useful(graph: Graph, labelled: Mask, count: int, seed: int = 0) -> Integers:
    """Up to `count` unlabelled rows, best first, that together lie near as many images as can be.

    The graph's domains are centred, so one label serves its look-alikes in all of them.
    """
    z, taken = graph.z, np.unique(graph.node[labelled])
    free = random_rows(np.setdiff1d(graph.node, taken), max(_CANDIDATES, 2 * count), seed)
    crowd = z[free[:_CANDIDATES]]
    covered = np.zeros(len(crowd), np.float32)
    if len(taken):
        covered = nearest(crowd, z[taken]).similarity[:, 0].clip(min=0)

    def ranked(rows: list[int]) -> list[tuple[float, int]]:
        closer = products(z[rows], crowd)
        closer -= covered
        return list(zip(-closer.clip(min=0, out=closer).sum(axis=1), rows, strict=True))

    # Gains only shrink, so a row that still leads after its update is the best one.
    starts = range(0, len(free), 1024)
    queue = sorted(entry for at in starts for entry in ranked(free[at : at + 1024].tolist()))
    chosen: list[int] = []
    while queue and len(chosen) < count:
        rows = [heapq.heappop(queue)[1] for _ in range(min(32, len(queue)))]
        for entry in ranked(rows):
            heapq.heappush(queue, entry)
        if queue[0][1] in rows:
            chosen.append(heapq.heappop(queue)[1])
            covered = np.maximum(covered, crowd @ z[chosen[-1]])
    return np.array(chosen, dtype=np.int64)
