"""Which images to label: our picks beside random ones and scikit-activeml's, on any data sets."""

from functools import lru_cache, partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
from pydantic import Field

from dn2a._util.arrays import Integers, random_rows, unit
from dn2a._util.notices import warn
from dn2a.benchmark.baselines.active_learning import STRATEGIES, Asker, asker
from dn2a.benchmark.folds import (
    Fold,
    by_data_set,
    chosen_folds,
    embedded,
    fit_settings,
)
from dn2a.benchmark.jobs import Job, Plan, Request, Score
from dn2a.classify.examples import Examples
from dn2a.classify.propagate import propagate
from dn2a.classify.what_to_label import most_useful
from dn2a.data.table import codes
from dn2a.errors import unknown
from dn2a.settings import Checked

_RAW = "-uncentred"
_PEERS = [name + form for name in STRATEGIES for form in ("", _RAW)]
_ROWS = ("dn2a", "dn2a-at-once", "random", "random-more", *_PEERS)
_SHARE = 0.8  # of the sources are a draw's pool, so that strategies without chance vary too
_RANDOM_REPEATS = 3


class Options(Checked):
    labels: int = Field(default=40, ge=2)
    more: int = Field(default=100, ge=2)
    round: int = Field(default=4, ge=1)
    pool: int = Field(default=2000, ge=2)
    draws: int = Field(default=3, ge=1)


def plan(request: Request) -> Plan:
    options, (encoder, settings) = request.options(Options), fit_settings(request)
    rows = list(request.methods or [row for row in _ROWS if not row.endswith(_RAW)])
    for row in set(rows) - set(_ROWS):
        raise unknown("row", row, _ROWS)
    if set(rows) & set(_PEERS) and not find_spec("skactiveml"):
        warn("Leaving out the peers, which need: pip install scikit-activeml")
        rows = [row for row in rows if row not in _PEERS]
    draws = options.draws * request.seeds
    cases = product(chosen_folds(request, encoder, settings), range(draws), rows)
    jobs = [
        Job(fold.job_name(row, options.labels, draw), partial(_run, fold, row, draw, options))
        for fold, draw, row in cases
    ]
    note = (
        f"Balanced accuracy of propagate in the domain left out, on frozen {Path(encoder).name}. "
        f"The true labels answer, {options.round} at a time; dn2a-at-once gets no answers, and "
        f"random-more has {options.more} labels. Each of {draws} draws takes {_SHARE:.0%} of the "
        f"sources, up to {options.pool:,} images. The peers get unit features, centred by domain "
        "as ours are unless the row says otherwise."
    )
    return Plan(jobs, [note], summed_up=by_data_set)


@lru_cache(maxsize=1)
def _pool(fold: Fold, draw: int, most: int) -> Examples:
    """With the true labels."""
    everything = embedded(fold)[1].examples
    known = np.flatnonzero(everything.labels >= 0)
    return everything.subset(random_rows(known, min(most, int(_SHARE * len(known))), draw))


def _showing(pool: Examples, rows: Integers) -> tuple[Examples, Integers]:
    """The pool with only these labels, and the classes that they have found."""
    labels = np.full(len(pool.labels), -1)
    classes, labels[rows] = np.unique(pool.labels[rows], return_inverse=True)
    return pool.with_labels(labels, len(classes)), classes


def _asker(row: str, pool: Examples, draw: int) -> Asker:
    if row in _PEERS:
        x = unit(pool.features) if row.endswith(_RAW) else pool.graph(True).z
        return asker(row.removesuffix(_RAW), x, pool.class_count, draw)
    return lambda labels, count: most_useful(_showing(pool, np.flatnonzero(labels >= 0))[0], count)


def _picks(row: str, pool: Examples, draw: int, options: Options) -> list[Integers]:
    if row.startswith("random"):
        count = options.labels if row == "random" else options.more
        # Chance is the noisiest strategy, and the cheapest to repeat.
        seeds = range(_RANDOM_REPEATS * draw, _RANDOM_REPEATS * (draw + 1))
        return [random_rows(np.arange(len(pool.labels)), count, seed) for seed in seeds]
    ask, labels = _asker(row, pool, draw), np.full(len(pool.labels), -1)
    total = min(options.labels, len(labels))
    size = total if row == "dn2a-at-once" else options.round
    for start in range(0, total, size):
        asked = ask(labels, min(size, total - start))
        labels[asked] = pool.labels[asked]
    return [np.flatnonzero(labels >= 0)]


def _run(fold: Fold, row: str, draw: int, options: Options) -> list[Score]:
    _, sources, tests = embedded(fold)
    pool, truth = _pool(fold, draw, options.pool), tests.table.labels

    def accuracy(rows: Integers) -> float:
        examples, classes = _showing(pool, rows)
        guesses = classes[propagate(examples).predict(tests.features) if len(classes) > 1 else 0]
        right = guesses == codes(truth, sources.table.classes)
        return 100 * float(np.mean([right[truth == name].mean() for name in tests.table.classes]))

    value = float(np.mean([accuracy(rows) for rows in _picks(row, pool, draw, options)]))
    title = f"{fold.name}, {options.labels} labels"
    return [Score(title, row, fold.target, str(draw), value, len(truth))]
