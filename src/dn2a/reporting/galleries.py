"""The report's pictures of images."""

import base64
import io
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import torch
from matplotlib import colormaps
from torch import Tensor
from torch.nn.functional import cosine_similarity

from dn2a._util.hardware import seeded
from dn2a.diagnostics import gradcam
from dn2a.reporting.sample import Sample
from dn2a.reporting.seen_views import views_as_seen
from dn2a.reporting.sheets import as_image

_SIDE = 112
_DOMAINS = 6


class Tile(NamedTuple):
    source: str
    caption: str = ""
    file: str = ""


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _jpeg(pixels: Tensor) -> str:
    file = io.BytesIO()
    as_image(pixels, _SIDE).save(file, "JPEG", quality=82)
    return data_url(file.getvalue(), "jpeg")


def tiles(sample: Sample, rows: Tensor, captions: list[str] | None = None) -> list[Tile]:
    if not len(rows):
        return []
    shown = sample.data[rows.numpy()]
    files = ["/".join(Path(path).parts[-3:]) for path in shown.paths]
    sources = map(_jpeg, sample.pixels(rows, _SIDE))
    return list(map(Tile, sources, captions or shown.labels, files))


def nearest(sample: Sample) -> list[tuple[Tile, str, dict[str, list[Tile]]]]:
    """For three images: itself, its domain, and its five nearest in the largest domains."""
    largest, galleries = dict(Counter(sample.data.domains).most_common(_DOMAINS)), []
    for row in sample.from_sources(3).tolist():
        found = sample.workspace.nearest_by_domain(sample.workspace.features[row], 6)
        others = {
            name: torch.tensor([r for r in found[name].indices if r != row]) for name in largest
        }
        shown = {name: tiles(sample, rows[:5]) for name, rows in others.items() if len(rows)}
        galleries.append((tiles(sample, torch.tensor([row]))[0], sample.data.domains[row], shown))
    return galleries


def attention(sample: Sample) -> list[Tile]:
    """Grad-CAM of the predicted class, or without a classifier of what sets the image apart."""
    rows, encoder, model = sample.from_sources(8), sample.encoder, sample.model
    images = encoder.centre_crop(sample.pixels(rows, encoder.spec.resize))

    looking, shown = (encoder.tuned, encoder.shrunk(images)) if encoder.tuned else (encoder, images)

    def score(features: Tensor) -> Tensor:
        if model:  # of a tuned model, the frozen encoder's features stay as they are
            frozen = sample.features[rows, : encoder.width - looking.width]
            return (
                model.classifier.as_tensors().logits(torch.hstack([frozen, features])).amax(dim=1)
            )
        return cosine_similarity(features, (features - sample.features.mean(0)).detach())

    heat = torch.from_numpy(colormaps["inferno"](gradcam(looking, shown, score).numpy())[..., :3])
    blended = (0.45 * shown + 0.55 * 255 * heat.permute(0, 3, 1, 2)).to(torch.uint8)
    pairs = zip(tiles(sample, rows), blended, strict=True)
    return [tile._replace(source=_jpeg(pixels)) for tile, pixels in pairs]


def views(sample: Sample) -> list[list[Tile]]:
    rows = sample.from_sources(3)
    images = sample.pixels(rows, sample.encoder.spec.resize)
    clutter = sample.run.settings.get("clutter", 0) if sample.run else 0
    with seeded(0):
        drawn = views_as_seen(sample.augment, images, 5, sample.encoder.spec.outlines, clutter)
    originals = tiles(sample, rows, ["original"] * len(rows))
    return [
        [first, *(Tile(_jpeg(v)) for v in own)] for first, own in zip(originals, drawn, strict=True)
    ]
