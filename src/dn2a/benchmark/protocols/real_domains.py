"""Any data sets, each domain left out in turn: `fit` beside the strongest alternatives."""

import time
from dataclasses import replace
from functools import lru_cache, partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import BeforeValidator, Field, PositiveInt

from dn2a._util.arrays import Floats, Integers
from dn2a._util.files import read_json
from dn2a._util.notices import warn
from dn2a.api.fit import fit_model, starting_encoder
from dn2a.artifacts.encoders import NamedEncoder, open_encoder
from dn2a.benchmark.baselines import on_embeddings, timm_finetuning
from dn2a.benchmark.jobs import Job, Plan, Request, Score
from dn2a.classify.validation import calibration_error
from dn2a.classify.workspace import Workspace
from dn2a.data.folders import find_images
from dn2a.data.groups import with_own_groups
from dn2a.data.reading import read_data
from dn2a.data.sampling import draw_each_class
from dn2a.data.table import Table, codes
from dn2a.errors import DN2AError, unknown
from dn2a.features.embedder import Embedder
from dn2a.networks.encoder import DEFAULT_ENCODER, Encoder
from dn2a.settings import Checked, FitSettings, as_list

_PEERS = {
    "regression": on_embeddings.unit_regression,
    "label-spreading": on_embeddings.label_spreading,
    "poisson": on_embeddings.poisson_learning,
}
_ROWS = ("auto", "auto-labels-only", "propagate", *_PEERS, "fine-tuning")
_SECONDS = "seconds"


class Options(Checked):
    labels: Annotated[tuple[PositiveInt, ...], BeforeValidator(as_list)] = (3, 10, 40)
    draws: int = Field(default=3, ge=1)


class _Fold:
    """One data set without one of its domains."""

    def __init__(self, name: str, data: Table, target: str, encoder: str, settings: FitSettings):
        self.name, self.target, self.encoder, self.settings = name, target, encoder, settings
        self.tests = data[(data.domains == target) & data.labelled]
        sources = data.sources([target])
        shared = (sources.groups != "") & np.isin(sources.groups, self.tests.groups)
        self.sources = sources[(sources.splits == "train") & ~shared]

    def job_name(self, row: str, labels: int, draw: int) -> str:
        return f"{self.name}-{self.target}-{labels}-{draw}-{row}"


def plan(request: Request) -> Plan:
    options, values = request.options(Options), request.other_settings()
    encoder, rows = str(values.pop("encoder", DEFAULT_ENCODER)), list(request.methods or _ROWS)
    if "classifier" in values:
        raise DN2AError("choose the classifiers with --method")
    settings = FitSettings.from_values(values).refusing_unused(values)
    for row in set(rows) - set(_ROWS):
        raise unknown("row", row, _ROWS)
    if "poisson" in rows and not find_spec("graphlearning"):
        warn("Leaving out Poisson learning, which needs: pip install graphlearning")
        rows.remove("poisson")
    # Fine-tuning is given the time that `auto` took, so that runs first.
    rows = [row for row in _ROWS if row in rows or (row == "auto" and "fine-tuning" in rows)]

    folds = chosen_folds(request, encoder, settings)
    # A whole draw comes first, so that an interrupted benchmark has one.
    cases = product(range(options.draws * request.seeds), folds, options.labels, rows)
    jobs = [
        Job(fold.job_name(row, labels, draw), partial(_run, request, fold, row, labels, draw))
        for draw, fold, labels, row in cases
    ]
    note = (
        f"Balanced accuracy in the domain left out. Encoder: {Path(encoder).name}. Labels are "
        f"drawn at random from the pooled sources; draws: {options.draws * request.seeds}. The "
        "regression is class-balanced; it, LabelSpreading and Poisson learning (10 neighbours) get "
        "unit-length features. Fine-tuning gets the time that auto takes from the files. "
        "auto-labels-only is auto without the unlabelled images."
    )
    return Plan(jobs, [note], summed_up=_by_data_set)


def chosen_folds(request: Request, encoder: str, settings: FitSettings) -> list[_Fold]:
    sets = _data_sets(Path(request.data))
    pairs = [(name, domain) for name, data in sets.items() for domain in _targets(data)]
    chosen = request.chosen_targets([*sets, *map("/".join, pairs)])
    return [
        _Fold(name, sets[name], domain, encoder, settings)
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
def _embedded(fold: _Fold) -> tuple[NamedEncoder, Workspace, Workspace]:
    named = open_encoder(fold.encoder, fold.settings)
    sources = Workspace.open(fold.sources, starting_encoder(named, fold.settings), sets_range=True)
    return named, sources, Workspace.open(fold.tests, sources.encoder)


def _run(request: Request, fold: _Fold, row: str, labels: int, draw: int) -> list[Score]:
    named, everything, tests = _embedded(fold)
    shown = draw_each_class(everything.table.labels, labels, np.random.default_rng(draw))
    sources = replace(
        everything, table=replace(everything.table, labels=everything.table.showing(shown))
    )
    figures: dict[str, float] = {}
    if row in _PEERS:
        guesses: Integers = _PEERS[row](sources.features, sources.examples.labels, tests.features)
    elif row == "fine-tuning":
        with request.lock(f"job-{fold.job_name('auto', labels, draw)}"):
            ours = read_json(request.result_file(fold.job_name("auto", labels, draw)))["scores"]
        seconds = next(score["value"] for score in ours if score["measure"].endswith(_SECONDS))
        guesses = timm_finetuning.finetune(sources, tests, seconds, draw)
    else:
        sources = sources[shown] if row == "auto-labels-only" else sources
        changes = {"classifier": row.partition("-")[0], "seed": draw}
        start = time.perf_counter()
        model = fit_model(sources, named, fold.settings.model_copy(update=changes))
        if row == "auto":
            figures[f": {_SECONDS}"] = time.perf_counter() - start + _seconds_to_embed(sources)
        probabilities = model.classifier.probabilities(_features(tests, model.encoder))
        guesses = probabilities.argmax(axis=1)
        if row == "auto":
            truth = codes(tests.table.labels, model.classes)
            figures[": calibration error"] = 100 * calibration_error(probabilities, truth)
    right = guesses == codes(tests.table.labels, sources.table.classes)
    recalls = [right[tests.table.labels == name].mean() for name in tests.table.classes]
    title = f"{fold.name}, {labels} labels a class"
    return [
        Score(title + kind, row, fold.target, str(draw), value, len(right))
        for kind, value in {"": 100 * float(np.mean(recalls)), **figures}.items()
    ]


def _features(tests: Workspace, encoder: Encoder) -> Floats:
    """What the model's encoder would give, without running its frozen part again."""
    if encoder.tuned is None:
        return tests.features
    blocks = np.array_split(np.arange(len(tests.table)), len(tests.table) // 1000 + 1)
    pixels = (
        tests.images[rows].pixels(encoder.spec.image_size, encoder.spec.pixel_rules)
        for rows in blocks
    )
    tuned = [Embedder(encoder).tuned_part(torch.from_numpy(block)) for block in pixels]
    return np.hstack([tests.features, np.vstack(tuned)])


def _seconds_to_embed(sources: Workspace) -> float:
    """What the cache saved, from the time of a few images."""
    embedder, size = Embedder(sources.encoder), sources.encoder.spec.image_size
    blank = torch.zeros(16, 3, size, size, dtype=torch.uint8)
    embedder(blank[:8])
    start = time.perf_counter()
    embedder(blank)
    return (time.perf_counter() - start) * len(sources.table) / len(blank)


def _by_data_set(scores: list[Score]) -> list[Score]:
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
