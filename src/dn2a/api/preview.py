"""`preview`: the user's images as pretraining will see them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from dn2a.augment import views_for
from dn2a.data.reading import Data, read_data
from dn2a.data.sheets import decode_stack, grid
from dn2a.data.splits import spread_sample
from dn2a.data.store import store_side
from dn2a.data.survey import Survey
from dn2a.files import PathLike, new_file, replacing
from dn2a.hardware import seeded
from dn2a.methods import resolve_settings
from dn2a.networks.outlines import as_drawing

_IMAGES, _VIEWS = 8, 8


def preview(
    data: Data,
    out: PathLike,
    *,
    recipe: PathLike = "adapt",
    method: str | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Path:
    """Draw images from all domains, each in a row with views of it, as a PNG or JPEG file."""
    path = new_file(out, overwrite, ".png", ".jpg")
    resolved = resolve_settings(recipe, {**(settings or {}), "method": method})
    data = read_data(data)
    files = Survey.of(data.paths[spread_sample(data, 200)])  # enough to find the intensity range
    files.report_unreadable()
    side = store_side(resolved.image_size, resolved.view_scale)
    images = decode_stack(files.paths[files.readable][:_IMAGES], side, files.intensity)
    with seeded(resolved.seed):
        drawn = [views_for(resolved, resolved.view_scale)(images) for _ in range(_VIEWS)]
    views = torch.stack([as_drawing(v) if resolved.encoder.outlines else v for v in drawn], dim=1)
    with replacing(path) as aside:
        grid([[image, *own] for image, own in zip(images, views, strict=True)]).save(aside)
    return path
