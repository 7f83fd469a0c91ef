"""The report's pictures of images."""

import base64
import io
from pathlib import Path
from typing import NamedTuple

import torch
from matplotlib import colormaps
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from dn2a.data.sheets import as_image
from dn2a.diagnostics import gradcam
from dn2a.hardware import seeded
from dn2a.networks.outlines import as_drawing
from dn2a.subject import Subject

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


def tiles(subject: Subject, rows: Tensor, captions: list[str] | None = None) -> list[Tile]:
    if not len(rows):
        return []
    shown = subject.data[rows.numpy()]
    files = ["/".join(Path(path).parts[-3:]) for path in shown.paths]
    sources = map(_jpeg, subject.pixels(rows, _SIDE))
    return list(map(Tile, sources, captions or shown.labels, files))


def nearest(subject: Subject) -> list[tuple[Tile, str, dict[str, list[Tile]]]]:
    """For three images: itself, its domain, and its five nearest in the largest domains."""
    z, galleries = normalize(subject.features, dim=1), []
    for row in subject.source_sample(3):
        order = (z @ z[row]).argsort(descending=True)
        order, found = order[order != row], {}
        for domain in subject.domains.bincount().argsort(descending=True, stable=True)[:_DOMAINS]:
            if len(rows := order[subject.domains[order] == domain][:5]):
                found[subject.data.domains[int(rows[0])]] = tiles(subject, rows)
        galleries.append((tiles(subject, row[None])[0], subject.data.domains[int(row)], found))
    return galleries


def attention(subject: Subject) -> list[Tile]:
    """Grad-CAM of the predicted class, or without a classifier of what sets the image apart."""
    rows, encoder, model = subject.source_sample(8), subject.encoder, subject.model
    images, mean = (
        encoder.centre_crop(subject.pixels(rows, encoder.spec.resize)),
        subject.features.mean(0),
    )

    def score(features: Tensor) -> Tensor:
        if model:
            return model.head(features).amax(dim=1)
        return cosine_similarity(features, (features - mean).detach())

    heat = torch.from_numpy(colormaps["inferno"](gradcam(encoder, images, score).numpy())[..., :3])
    blended = (0.45 * images + 0.55 * 255 * heat.permute(0, 3, 1, 2)).to(torch.uint8)
    pairs = zip(tiles(subject, rows), blended, strict=True)
    return [tile._replace(source=_jpeg(pixels)) for tile, pixels in pairs]


def views(subject: Subject) -> list[list[Tile]]:
    rows = subject.source_sample(3)
    images = subject.pixels(rows, subject.encoder.spec.resize)
    with seeded(0):
        made = [subject.augment(images) for _ in range(5)]
    drawn = torch.stack([as_drawing(v) if subject.encoder.spec.outlines else v for v in made], 1)
    originals = tiles(subject, rows, ["original"] * len(rows))
    return [
        [first, *(Tile(_jpeg(v)) for v in own)] for first, own in zip(originals, drawn, strict=True)
    ]
