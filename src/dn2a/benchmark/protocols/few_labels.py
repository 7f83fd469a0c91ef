"""PACS with a handful of labels and a frozen encoder: `propagate` beside scikit-learn.

This rests on a pretrained encoder, so it is not comparable with the paper's tables.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dn2a._util.arrays import Floats, Integers, Mask
from dn2a.api.fit import fit_model
from dn2a.artifacts.encoders import open_encoder
from dn2a.artifacts.model import Model
from dn2a.benchmark.baselines import on_embeddings
from dn2a.benchmark.datasets.layouts import PACS_SIZES, read_pacs
from dn2a.benchmark.jobs import Job, Plan, Request, Score
from dn2a.benchmark.probing import DRAWS, Task
from dn2a.classify.validation import calibration_error
from dn2a.classify.workspace import Workspace
from dn2a.data.sampling import draw_each_class, draw_share
from dn2a.data.table import NO_DOMAIN, codes
from dn2a.networks.spec import DEFAULT_ENCODER
from dn2a.settings import EncoderSettings, FitSettings

_PEERS = {
    "logistic regression": on_embeddings.regression,
    "logistic regression, unit length": on_embeddings.unit_regression,
    "LabelSpreading": on_embeddings.label_spreading,
}
_EVERY_SOURCE, _UNNAMED = "1% labels, every source", "1% labels, three classes unnamed"


class Case(NamedTuple):
    """Which source images exist, and which of those have their label."""

    name: str
    kept: Mask
    shown: Mask


def plan(request: Request) -> Plan:
    copy, values = read_pacs(Path(request.data)), dict(request.settings)
    encoder = values.pop("encoder", DEFAULT_ENCODER)
    settings = EncoderSettings.from_values(values)
    jobs = [
        Job(
            f"{target}-{seed}",
            partial(_run, Task.leaving_out(copy.data, target), encoder, settings, seed),
        )
        for seed in range(request.seeds)
        for target in request.chosen_targets(list(PACS_SIZES))
    ]
    note = (
        f"Encoder: {Path(encoder).name}, frozen; {DRAWS} label draws a seed. Peers: class-balanced "
        "LogisticRegression on its plain features; LabelSpreading (10 neighbours, alpha 0.9) on "
        "the same at unit length. Not comparable with the paper's tables."
    )
    return Plan(jobs, [*copy.notes, note])


def _cases(sources: Workspace, draw: int) -> Iterator[Case]:
    data = sources.table
    random, everything = np.random.default_rng(draw), np.ones(len(data), dtype=bool)
    labels, domains = codes(data.labels), codes(data.domains)
    rank = random.permutation(labels.max() + 1)[labels]
    turn = (domains + draw) % (domains.max() + 1)

    def one_percent(kept: Mask) -> Mask:
        return draw_share(replace(data, labels=data.showing(kept)), 0.01, draw)

    def three_a_class(among: Mask) -> Mask:
        return draw_each_class(data.showing(among), 3, random)

    yield Case(_EVERY_SOURCE, everything, one_percent(everything))
    yield Case("3 labels a class, one source", everything, three_a_class(turn == 0))
    unlabelled = replace(sources, table=replace(data, labels=data.showing(~everything)))
    picks = np.isin(np.arange(len(data)), unlabelled.suggest(21, draw))
    yield Case("21 labels from suggest", everything, picks)

    yield Case("1% labels, one domain only", turn == 0, one_percent(turn == 0))
    yield Case("1% labels, no domain column", everything, one_percent(everything))
    sizes = np.bincount(rank)
    rare = random.random(len(data)) < sizes[0] * 20 ** (-rank / rank.max()) / sizes[rank]
    yield Case("1% labels, classes 20:1", rare, one_percent(rare))
    yield Case("3 labels a class, classes 20:1", rare, three_a_class(rare))
    present = rank // 2 != turn
    yield Case("1% labels, two classes missing from each source", present, one_percent(present))
    yield Case(_UNNAMED, everything, one_percent(rank >= 3))
    yield Case("all labels", everything, everything)


def _run(task: Task, encoder: str, settings: EncoderSettings, seed: int) -> list[Score]:
    named, scores = open_encoder(encoder, settings), []
    training = task.sources[task.sources.splits == "train"]
    sources = Workspace.open(training, named.encoder, sets_range=True)
    tests = Workspace.open(task.tests, sources.encoder)
    for draw in range(seed * DRAWS, (seed + 1) * DRAWS):
        for case in _cases(sources, draw):
            table = replace(sources.table, labels=sources.table.showing(case.shown))
            if "no domain" in case.name:
                table = replace(table, domains=np.full(len(table), NO_DOMAIN, object))
            own = replace(sources, table=table)[case.kept]
            model = fit_model(own, named, FitSettings(classifier="propagate", seed=draw))
            guesses = {"propagate": model.classifier.predict(tests.features)}
            for name, peer in _PEERS.items():
                guesses[name] = peer(own.features, own.examples.labels, tests.features)
            # A class that the labels miss costs its images, unless it is unnamed on purpose.
            truth = codes(tests.table.labels, model.classes)
            counted = (truth >= 0) | (case.name != _UNNAMED)
            values = {(case.name, row): (g == truth)[counted].mean() for row, g in guesses.items()}
            if case.name in (_EVERY_SOURCE, _UNNAMED) and "reason" not in model.info["estimate"]:
                checks = _promises(model, tests.features, truth)
                values |= {(f"{case.name}: what fit promises", row): v for row, v in checks.items()}
            repeat, count = f"{seed}/{draw}", int(counted.sum())
            scores += [
                Score(*k, task.name, repeat, 100 * float(v), count) for k, v in values.items()
            ]
    return scores


def _promises(model: Model, tests: Floats, truth: Integers) -> dict[str, float]:
    """The estimate, the confidences and "unknown", against the truth; all as shares."""
    classifier, expected, known = model.classifier, model.info["estimate"], truth >= 0
    probabilities = classifier.probabilities(tests[known])
    right = probabilities.argmax(axis=1) == truth[known]
    unfamiliar = classifier.is_strange(tests)
    values = {
        "true accuracy": right.mean(),
        **{f"estimate: {key}": expected[key] / 100 for key in ("accuracy", "low", "high")},
        "truth inside the interval": expected["low"] <= 100 * right.mean() <= expected["high"],
        "calibration error (10 bins)": calibration_error(probabilities, truth[known]),
        "known classes called unknown": unfamiliar[known].mean(),
    }
    if not known.all():
        values["other classes called unknown"] = unfamiliar[~known].mean()
    return values
