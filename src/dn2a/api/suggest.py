"""`suggest`: the images most worth labelling."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dn2a._util.files import PathLike
from dn2a._util.notices import notice, silenced, warn
from dn2a._util.outputs import Output, output_path
from dn2a._util.results import Listing
from dn2a.api.options import Names, as_names, overrides
from dn2a.artifacts.encoders import EncoderName, open_encoder
from dn2a.artifacts.own_files import is_blank_picks
from dn2a.classify.workspace import Workspace
from dn2a.data.csv_text import csv_bytes
from dn2a.data.labels_file import PASSED_OVER, LabelsFile
from dn2a.data.manifest import PICKS
from dn2a.data.own_pictures import is_contact_sheet
from dn2a.data.paths import path_cells
from dn2a.data.reading import Data, Labels, read_data
from dn2a.data.sources import is_path
from dn2a.data.table import Table
from dn2a.errors import DN2AError
from dn2a.reporting.sheets import contact_sheet
from dn2a.settings import EncoderSettings

MAX_COUNT = 5000


def suggest(
    data: Data,
    count: int,
    out: PathLike | None = None,
    *,
    encoder: EncoderName | None = None,
    labels: Labels = (),
    domain: Names = None,
    holdout: Names = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Listing[str]:
    """The paths of `count` unlabelled source images to label next, best first.

    `out` becomes a manifest with a blank `label` column, and a contact sheet goes beside it as a
    JPEG file. Where every image has a label, the choice is made as if none had.
    Images that a labels file skips or leaves blank are not suggested again.
    `domain` keeps to those domains. As a data frame, the result has each image's `row` in `data`.
    """
    if not 1 <= count <= MAX_COUNT:
        raise DN2AError(f"--count must be from 1 to {MAX_COUNT:,}")
    path = None if out is None else output_path(out, ".csv")
    asked = EncoderSettings.from_values(overrides(settings, seed=seed))
    given = read_data(data, labels=labels)
    if path:
        manifest = Output(path, is_blank_picks, overwrite, given.manifests)
        sheet = Output(path.with_suffix(".jpg"), is_contact_sheet, overwrite, given.images)
    sources = given.sources(as_names(holdout))
    sources = sources[
        (sources.splits == "train") & sources.in_domains(as_names(domain) or sources.domains)
    ]
    passed_over = _passed_over(given, labels)
    workspace = Workspace.open(sources, open_encoder(encoder, asked).encoder, sets_range=True)
    seen = np.isin(workspace.table.numbers, given.numbers[passed_over])
    chosen = workspace[workspace.suggest(count, asked.seed, seen)]
    table = chosen.table
    if not len(table):
        raise DN2AError(
            "every unlabelled image was passed over, or is a near-duplicate of a labelled one"
        )
    if len(table) < count:
        warn(f"There are only {len(table):,} distinct unlabelled images.")

    if path:
        cells = path_cells(table.images, path.parent)
        rows = zip(cells, table.domains, itertools.repeat(""), itertools.count(1))
        with sheet.writing() as aside:
            contact_sheet(chosen.images, chosen.encoder.spec.pixel_rules).save(aside, quality=88)
            sheet.check()
            manifest.write(csv_bytes(PICKS, rows))
    columns = {"path": table.paths, "domain": table.domains, "row": table.numbers}
    return Listing(table.paths).shown_as(columns)


def _passed_over(data: Table, labels: Labels) -> list[int]:
    """The rows that someone has looked at, by the labels files, and left without a label."""
    given = labels if isinstance(labels, list | tuple) else [labels]
    files = data.origin.get("labels") or [file for file in given if is_path(file)]
    rows, unlabelled = set(), ~data.labelled
    for path in (Path(file) for file in files if Path(file).suffix.lower() != ".parquet"):
        with silenced():  # it has been read once already
            decisions = LabelsFile.read(path, data).decisions
        blank = [row for row in decisions if unlabelled[row]]
        # A file that lists most images is there to be filled in, and nobody has seen its blanks.
        were_seen = len(blank) < unlabelled.sum() / 2
        rows |= {row for row in blank if were_seen or decisions[row].how in PASSED_OVER}
    if rows:
        notice(f"Not suggesting again the {len(rows):,} images that were skipped or left blank.")
    return sorted(rows)
