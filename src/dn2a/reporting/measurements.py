"""The paper's diagnostics of a sample's source images, as numbers."""

from typing import Any

import numpy as np
import torch

from dn2a import diagnostics
from dn2a._util.hardware import seeded
from dn2a._util.process import reusing_memory
from dn2a.data.store import store_side
from dn2a.features.embedder import Embedder
from dn2a.reporting.sample import Sample

VIEWS = 10
# Parameters times pixels, summed over the sampled images: some seconds on a laptop.
_WORK = 5e13


def measure(sample: Sample, images: int | None = None) -> dict[str, Any]:
    encoder, augment = sample.encoder, sample.augment
    work = sum(p.numel() for p in encoder.parameters()) * encoder.spec.image_size**2
    rows = sample.from_sources(images or min(max(int(_WORK / work), 48), 500))
    pixels = sample.pixels(rows, store_side(encoder.spec.image_size))
    embedder = Embedder(sample.workspace.encoder)
    with seeded(0), reusing_memory():
        views = [
            np.vstack([embedder(augment(part)) for part in pixels.split(256)]) for _ in range(VIEWS)
        ]
    sampled = torch.from_numpy(np.stack(views)), sample.domains[rows], sample.labels[rows]

    source = sample.is_source
    features, domains, labels = (
        t[source] for t in (sample.features, sample.domains, sample.labels)
    )
    return {
        "source_images": len(features),
        "variance_by_domain": diagnostics.grouping(features, domains),
        "variance_by_class": diagnostics.grouping(features, labels),
        "neighbor_precision": diagnostics.neighbor_precision(features, domains, labels),
        "connectivity_images": len(rows),
        "connectivity": diagnostics.connectivity(*sampled),
        "connectivity_with_siblings": diagnostics.connectivity(*sampled, siblings=True),
        "i_nce": diagnostics.shared_information(sampled[0]),
    }
