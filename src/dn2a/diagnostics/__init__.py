"""The paper's diagnostics, as functions of features or of any encoder."""

from dn2a.diagnostics.connectivity import connectivity, shared_information
from dn2a.diagnostics.gradcam import gradcam
from dn2a.diagnostics.structure import grouping, neighbor_precision, tsne

__all__ = [
    "connectivity",
    "gradcam",
    "grouping",
    "neighbor_precision",
    "shared_information",
    "tsne",
]
