"""`suggest`: the images most worth labelling."""

import os
from collections.abc import Mapping
from typing import Any

import torch

from dn2a.api.options import Names, as_names, overrides
from dn2a.classifiers.choose import choose
from dn2a.console import notice
from dn2a.data.dataset import codes
from dn2a.data.manifest import write_csv
from dn2a.data.reading import Data, Paths, read_data
from dn2a.data.sheets import contact_sheet
from dn2a.errors import DN2AError
from dn2a.files import PathLike, new_file, replacing
from dn2a.opening import EncoderName, open_encoder
from dn2a.settings import EncoderSettings

MAX_COUNT = 5000


def suggest(
    data: Data,
    count: int,
    out: PathLike | None = None,
    *,
    encoder: EncoderName | None = None,
    labels: Paths = (),
    holdout: Names = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> list[str]:
    """The paths of `count` unlabelled source images to label next, best first.

    `out` becomes a manifest with a blank `label` column, and a contact sheet goes beside it as a
    JPEG file. Where every image has a label, the choice is made as if none had.
    """
    if not 1 <= count <= MAX_COUNT:
        raise DN2AError(f"--count must be from 1 to {MAX_COUNT:,}")
    if out is not None:
        manifest = new_file(out, overwrite, ".csv")
        sheet = new_file(manifest.with_suffix(".jpg"), overwrite, ".jpg")
    asked = EncoderSettings.from_values(overrides(settings, seed=seed))
    sources = read_data(data, labels=labels).sources(as_names(holdout))
    opened = open_encoder(encoder, asked)
    sources, _, features = opened.embed(sources[sources.splits == "train"])

    labelled = torch.from_numpy(sources.labelled)
    if labelled.all():
        notice("Every image has a label already; choosing as if none had.")
        labelled = ~labelled
    domains = torch.from_numpy(codes(sources.domains))
    chosen = sources[choose(features, domains, labelled, count, asked.seed).numpy()]
    if not len(chosen):
        raise DN2AError("every unlabelled image is a near-duplicate of a labelled one")
    if len(chosen) < count:
        notice(f"There are only {len(chosen):,} distinct unlabelled images.")

    if out is not None:
        with replacing(sheet) as aside:
            contact_sheet(chosen.paths, opened.encoder.spec.intensity).save(aside, quality=88)
        pairs = enumerate(zip(chosen.paths, chosen.domains, strict=True), start=1)
        rows = (
            (os.path.relpath(path, manifest.parent), domain, "", n) for n, (path, domain) in pairs
        )
        write_csv(manifest, ("path", "domain", "label", "number"), rows)
    return list(chosen.paths)
