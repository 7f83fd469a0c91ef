"""The paper's diagnostics, as functions of features or of any encoder."""

from dn2a.diagnostics.connectivity import connectivity, shared_information
from dn2a.diagnostics.gradcam import gradcam
from dn2a.diagnostics.structure import contradicted, grouping, neighbor_precision, tsne

__all__ = [
    "connectivity",
    "contradicted",
    "gradcam",
    "grouping",
    "neighbor_precision",
    "shared_information",
    "tsne",
]
