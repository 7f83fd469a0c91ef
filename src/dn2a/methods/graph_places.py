"""Where each training image lies in the whole data set's graph: the graph term's targets."""

import math

import torch
from torch import Tensor

from dn2a._util.arrays import unit
from dn2a.classify import graph
from dn2a.neighbors import centre_domains

_ROWS_AT_ONCE, _COLUMNS_AT_ONCE = 20_000, 32


def condensed(features: Tensor, domains: Tensor, size: int) -> Tensor:
    """Unit vectors of the first `size` principal components, after centring each domain."""
    count, axes = math.ceil(len(features) / _ROWS_AT_ONCE), None
    result = torch.empty(len(features), min(size, features.shape[1]))
    # Each part is an even sample of all rows, so its means and axes stand for the whole.
    for rows in (slice(start, None, count) for start in range(count)):
        z = centre_domains(features[rows].float(), domains[rows])
        axes = graph.principal_axes(z, size) if axes is None else axes
        result[rows] = unit(z @ axes)
    return result


def places(z: Tensor, domains: Tensor, groups: Tensor) -> Tensor:
    """Unit vectors as long as those of `z`, alike for images that their graph joins closely.

    One neighbour is often wrong; the many paths between two neighbourhoods seldom all are.
    """
    built = graph.Graph(z, domains, groups)
    del z  # the graph has its own copy, which the places then overwrite
    diffuse = built.diffusion()
    for columns in built.z.split(_COLUMNS_AT_ONCE, dim=1):
        diffused = diffuse(columns, keep=0.9, steps=30)
        columns.copy_(diffused[built.node])
    return centre_domains(built.z, domains)
