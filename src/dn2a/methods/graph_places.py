"""Where each training image lies in the whole data set's graph: the graph term's targets."""

from torch import Tensor

from dn2a.classify import graph
from dn2a.neighbors import centre_domains


def condensed(features: Tensor, domains: Tensor, size: int) -> Tensor:
    """Unit vectors of the first `size` principal components, after centring each domain."""
    return graph.condensed(centre_domains(features.float(), domains), size)


def places(z: Tensor, domains: Tensor, groups: Tensor) -> Tensor:
    """Unit vectors as long as those of `z`, alike for images that their graph joins closely.

    One neighbour is often wrong; the many paths between two neighbourhoods seldom all are.
    """
    built = graph.Graph(z, domains, groups)
    diffused = graph.diffuse(built.adjacency(), built.z, keep=0.9, steps=30)
    return centre_domains(diffused[built.node], domains)
