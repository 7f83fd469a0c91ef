"""Where each training image lies in the whole data set's graph: the graph term's targets."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dn2a.classify.graph import Graph, diffuse
from dn2a.neighbors import centre_domains


def condensed(features: Tensor, domains: Tensor, size: int) -> Tensor:
    """Unit vectors of the first `size` principal components, after centring each domain."""
    z = centre_domains(features.float(), domains)
    variances, axes = torch.linalg.eigh(z.T @ z / len(z))
    # Whitened halfway, so that a few strong directions do not choose all the neighbours.
    return normalize(z @ (axes / variances.clamp(min=1e-8) ** 0.25)[:, -size:], dim=1)


def places(z: Tensor, domains: Tensor, groups: Tensor) -> Tensor:
    """Unit vectors as long as those of `z`, alike for images that their graph joins closely.

    One neighbour is often wrong; the many paths between two neighbourhoods seldom all are.
    """
    graph = Graph(z, domains, groups)
    diffused = diffuse(graph.adjacency(), graph.z, keep=0.9, steps=30)
    return centre_domains(diffused[graph.node], domains)
