"""Any data sets, each domain left out in turn: `fit` beside the strongest alternatives."""

import time
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt

from dn2a._util.arrays import Integers
from dn2a._util.files import read_json
from dn2a._util.notices import warn
from dn2a.api.fit import fit_model
from dn2a.benchmark.baselines import on_embeddings, timm_finetuning
from dn2a.benchmark.folds import (
    Fold,
    as_embedded_by,
    by_data_set,
    chosen_folds,
    embedded,
    fit_settings,
    with_drawn_labels,
)
from dn2a.benchmark.jobs import Job, Plan, Request, Score
from dn2a.classify.workspace import Workspace
from dn2a.data.table import codes
from dn2a.errors import DN2AError, unknown
from dn2a.features.embedder import Embedder
from dn2a.settings import Checked, as_list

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


def plan(request: Request) -> Plan:
    options, rows = request.options(Options), list(request.methods or _ROWS)
    if "classifier" in request.settings:
        raise DN2AError("choose the classifiers with --method")
    encoder, settings = fit_settings(request)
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
    return Plan(jobs, [note], summed_up=by_data_set)


def _run(request: Request, fold: Fold, row: str, labels: int, draw: int) -> list[Score]:
    named, everything, tests = embedded(fold)
    sources = with_drawn_labels(everything, labels, draw)
    figures: dict[str, float] = {}
    if row in _PEERS:
        guesses: Integers = _PEERS[row](sources.features, sources.examples.labels, tests.features)
    elif row == "fine-tuning":
        with request.lock(f"job-{fold.job_name('auto', labels, draw)}"):
            ours = read_json(request.result_file(fold.job_name("auto", labels, draw)))["scores"]
        seconds = next(score["value"] for score in ours if score["measure"].endswith(_SECONDS))
        guesses = timm_finetuning.finetune(sources, tests, seconds, draw)
    else:
        sources = sources[sources.table.labelled] if row == "auto-labels-only" else sources
        changes = {"classifier": row.partition("-")[0], "seed": draw}
        start = time.perf_counter()
        model = fit_model(sources, named, fold.settings.model_copy(update=changes))
        if row == "auto":
            figures[f": {_SECONDS}"] = time.perf_counter() - start + _seconds_to_embed(sources)
        guesses = model.classifier.predict(as_embedded_by(model.encoder, tests).features)
    right = guesses == codes(tests.table.labels, sources.table.classes)
    recalls = [right[tests.table.labels == name].mean() for name in tests.table.classes]
    title = f"{fold.name}, {labels} labels a class"
    return [
        Score(title + kind, row, fold.target, str(draw), value, len(right))
        for kind, value in {"": 100 * float(np.mean(recalls)), **figures}.items()
    ]


def _seconds_to_embed(sources: Workspace) -> float:
    """What the cache saved, from the time of a few images."""
    embedder, size = Embedder(sources.encoder), sources.encoder.spec.image_size
    blank = np.zeros((16, 3, size, size), np.uint8)
    embedder(blank[:8])
    start = time.perf_counter()
    embedder(blank)
    return (time.perf_counter() - start) * len(sources.table) / len(blank)
