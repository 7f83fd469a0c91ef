"""Data sets with one domain left out, which our own protocols share."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from dn2a._util.arrays import Mask
from dn2a._util.notices import warn
from dn2a.api.fit import starting_encoder
from dn2a.artifacts.encoders import NamedEncoder, open_encoder
from dn2a.benchmark.jobs import Request, Score
from dn2a.classify.workspace import Workspace
from dn2a.data.folders import find_images
from dn2a.data.groups import with_own_groups
from dn2a.data.reading import read_data
from dn2a.data.sampling import draw_each_class
from dn2a.data.table import Table
from dn2a.errors import DN2AError
from dn2a.features.embedder import Embedder
from dn2a.networks.spec import DEFAULT_ENCODER, AnyEncoder
from dn2a.settings import FitSettings


class Fold:
    """One data set without one of its domains."""

    def __init__(self, name: str, data: Table, target: str, encoder: str, settings: FitSettings):
        self.name, self.target, self.encoder, self.settings = name, target, encoder, settings
        tests = data[(data.domains == target) & data.labelled]
        self.tests = replace(tests, splits=np.full(len(tests), "train", object))  # to adapt to
        sources = data.sources([target])
        shared = (sources.groups != "") & np.isin(sources.groups, self.tests.groups)
        self.sources = sources[(sources.splits == "train") & ~shared]

    def job_name(self, row: str, labels: int, draw: int) -> str:
        return f"{self.name}-{self.target}-{labels}-{draw}-{row}"


def fit_settings(request: Request) -> tuple[str, FitSettings]:
    """The encoder's name, and the other settings."""
    values = request.other_settings()
    encoder = str(values.pop("encoder", DEFAULT_ENCODER))
    return encoder, FitSettings.from_values(values).refusing_unused(values)


def chosen_folds(request: Request, encoder: str, settings: FitSettings) -> list[Fold]:
    sets = _data_sets(Path(request.data))
    pairs = [(name, domain) for name, data in sets.items() for domain in _targets(data)]
    chosen = request.chosen_targets([*sets, *map("/".join, pairs)])
    return [
        Fold(name, sets[name], domain, encoder, settings)
        for name, domain in pairs
        if name in chosen or f"{name}/{domain}" in chosen
    ]


def _targets(data: Table) -> list[str]:
    return sorted(set(data.domains[data.labelled]))


def _data_sets(root: Path) -> dict[str, Table]:
    """`root` itself, or each folder in it, by its `manifest.csv` or as `domain/class/image`."""

    def read(folder: Path) -> Table | None:
        if (folder / "manifest.csv").is_file():
            return read_data(folder / "manifest.csv")
        depths = {len(parts) for parts in find_images(folder)}
        return read_data(folder) if max(depths, default=0) == 3 else None

    if not root.is_dir():
        raise DN2AError(f"no such folder: {root}")
    found = {root.resolve().name: read(root)}
    if all(data is None for data in found.values()):
        found = {folder.name: read(folder) for folder in sorted(root.glob("[!.]*/"))}
    sets = {
        name: with_own_groups(data)
        for name, data in found.items()
        if data and len(_targets(data)) > 1
    }
    if not sets:
        raise DN2AError(f"{root} holds no data set with labels in two domains (domain/class/image)")
    for name in sorted(found.keys() - sets.keys()):
        warn(f"Leaving out {name}, which is no data set with labels in two domains.")
    return sets


@lru_cache(maxsize=1)
def embedded(fold: Fold) -> tuple[NamedEncoder, Workspace, Workspace]:
    named = open_encoder(fold.encoder, fold.settings)
    sources = Workspace.open(fold.sources, starting_encoder(named, fold.settings), sets_range=True)
    return named, sources, Workspace.open(fold.tests, sources.encoder)


def with_drawn_labels(images: Workspace, each_class: int, draw: int) -> Workspace:
    shown = draw_each_class(images.table.labels, each_class, np.random.default_rng(draw))
    return showing(images, shown)


def showing(images: Workspace, rows: Mask) -> Workspace:
    """The same images, with only the labels of these rows."""
    return replace(images, table=replace(images.table, labels=images.table.showing(rows)))


def as_embedded_by(encoder: AnyEncoder, images: Workspace) -> Workspace:
    """The images with a fitted model's features, without running its frozen part again."""
    if encoder.spec.tuned_size is None:
        return images
    blocks = np.array_split(np.arange(len(images.table)), len(images.table) // 500 + 1)
    spec, embedder = encoder.spec, Embedder(encoder)
    pixels = (images.images[rows].pixels(spec.image_size, spec.pixel_rules) for rows in blocks)
    tuned = np.vstack([embedder.tuned_part(own) for own in pixels])
    return replace(images, features=np.hstack([images.features, tuned]), encoder=encoder)


def by_data_set(scores: list[Score]) -> list[Score]:
    """For each number of labels, a column a data set: the mean over its domains."""
    cells: dict[tuple[str, str, str, str], list[Score]] = {}
    for score in scores:
        if score.measure.endswith(("a class", " labels")):
            name, _, labels = score.measure.rpartition(", ")
            cells.setdefault((labels, score.row, name, score.repeat), []).append(score)
    return [
        Score(*key, float(np.mean([s.value for s in own])), sum(s.images for s in own))
        for key, own in cells.items()
    ]
