"""`diagnose`: the paper's diagnostics as numbers."""

from typing import Any

import torch

from dn2a import diagnostics
from dn2a.data.reading import Data
from dn2a.data.store import store_side
from dn2a.embedding import Embedder
from dn2a.errors import DN2AError
from dn2a.hardware import reusing_memory, seeded
from dn2a.opening import EncoderName
from dn2a.subject import Subject

VIEWS = 10
# Parameters times pixels, summed over the sampled images: some seconds on a laptop.
_WORK = 5e13


def diagnose(
    encoder: EncoderName, data: Data | None = None, *, images: int | None = None
) -> dict[str, Any]:
    """Measure a run, a model or a timm encoder on source images.

    Args:
        data: by default the images that the run or model was trained on.
        images: how many to take ten views of, for connectivity. The default is 48 to 500,
            fewer for a larger encoder.
    """
    if images is not None and not 2 <= images <= 10_000:
        raise DN2AError("--images must be from 2 to 10,000")
    return measure(Subject.open(encoder, data), images)


def measure(subject: Subject, images: int | None = None) -> dict[str, Any]:
    encoder, augment = subject.encoder, subject.augment
    work = sum(p.numel() for p in encoder.parameters()) * encoder.spec.image_size**2
    rows = subject.source_sample(images or min(max(int(_WORK / work), 48), 500))
    pixels, embedder = subject.pixels(rows, store_side(encoder.spec.image_size)), Embedder(encoder)
    with seeded(0), reusing_memory():
        views = [
            torch.cat([embedder(augment(part)) for part in pixels.split(256)]) for _ in range(VIEWS)
        ]
    sampled = torch.stack(views), subject.domains[rows], subject.labels[rows]

    source = subject.is_source
    features, domains, labels = (
        subject.features[source],
        subject.domains[source],
        subject.labels[source],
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
