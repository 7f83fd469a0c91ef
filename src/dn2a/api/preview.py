"""`preview`: the user's images as pretraining will see them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dn2a._util.files import PathLike
from dn2a._util.hardware import seeded
from dn2a._util.outputs import Output, output_path
from dn2a.augment import views_for
from dn2a.data.image_set import ImageSet
from dn2a.data.own_pictures import VIEWS, is_preview
from dn2a.data.reading import Data, read_data
from dn2a.data.sampling import spread_sample
from dn2a.data.store import store_side
from dn2a.methods import resolve_settings
from dn2a.reporting.seen_views import views_as_seen
from dn2a.reporting.sheets import grid

_IMAGES = 8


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
    path = output_path(out, ".png", ".jpg")
    resolved = resolve_settings(recipe, {**(settings or {}), "method": method})
    resolved.refusing_unused(settings or ())
    data = read_data(data)
    output = Output(path, is_preview, overwrite, data.images)
    sample = ImageSet.examine(data.images[spread_sample(data, 200)])  # enough to find the range
    sample.report_unreadable()
    side = store_side(resolved.image_size, resolved.view_scale)
    shown = sample[np.flatnonzero(sample.readable)[:_IMAGES]]
    images = torch.from_numpy(shown.pixels(side, sample.pixel_rules))
    augment = views_for(resolved, resolved.view_scale)
    with seeded(resolved.seed):
        views = views_as_seen(augment, images, VIEWS, resolved.encoder.outlines, resolved.clutter)
    with output.writing() as aside:
        grid([[image, *own] for image, own in zip(images, views, strict=True)]).save(aside)
    return path
