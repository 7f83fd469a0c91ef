"""Equations 4 to 8 with sets and loops, written for reading and not for speed."""

import torch
from torch.nn.functional import normalize


def nearest(z, query, pool, k):
    return sorted(pool, key=lambda row: -float(z[query] @ z[row]))[:k]


def dual_neighbors(z, domains, k, centre=False):
    """Per row (cross, cycle), or None."""
    z = normalize(z.detach().double(), dim=1)
    if centre:
        mates = [z[domains == domain] for domain in domains]
        z = normalize(z - torch.stack([(m if len(m) > 1 else z).mean(0) for m in mates]), dim=1)
    result = []
    for i in range(len(z)):
        inside = {j for j in range(len(z)) if domains[j] == domains[i] and j != i}
        outside = {j for j in range(len(z)) if domains[j] != domains[i]}
        locked = set()
        if inside and outside:
            (m,) = nearest(z, i, inside, 1)
            locked = set(nearest(z, i, outside, k)) & set(nearest(z, m, outside, k))
            if not locked:
                (c,) = nearest(z, i, outside, 1)
                rest = outside - {c}
                locked = set(nearest(z, i, rest, k)) & set(nearest(z, c, rest, k))
        if locked:
            (cross,) = nearest(z, i, locked, 1)
            result.append((cross, nearest(z, cross, inside, 1)[0]))
        else:
            result.append(None)
    return result


def loss(z1, z2, domains, t, k, centre=False, same_domain_negatives=False, mask_neighbor=False):
    z1, z2, count = normalize(z1, dim=1), normalize(z2, dim=1), len(z1)

    def pick(query, positive, candidates):
        return torch.logsumexp(torch.stack(candidates) @ query / t, 0) - query @ positive / t

    total = 0
    for a, b in ((z1, z2), (z2, z1)):
        neighbors = dual_neighbors(a, domains, k, centre)
        for i in range(count):
            rows = [
                j for j in range(count) if not same_domain_negatives or domains[j] == domains[i]
            ]
            total += pick(a[i], b[i], [a[j] for j in rows if j != i] + [b[j] for j in rows])
            for n in neighbors[i] or ():
                kept = [b[j] for j in rows if not (mask_neighbor and j == n)]
                total += pick(a[n].detach(), b[i], kept)
    return total / (2 * count)
