"""PACS with a handful of labels and a frozen encoder: `propagate` beside scikit-learn.

This rests on a pretrained encoder, so it is not comparable with the paper's tables.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading
from torch import Tensor
from torch.nn.functional import normalize

from dn2a.classifiers import Problem, validation
from dn2a.classifiers.choose import choose
from dn2a.classifiers.propagate import Propagation
from dn2a.data.dataset import Dataset, codes
from dn2a.data.splits import draw_share
from dn2a.head import Head
from dn2a.networks.encoder import DEFAULT_ENCODER
from dn2a.opening import open_encoder
from dn2a.protocols.datasets import PACS_SIZES, read_pacs
from dn2a.protocols.jobs import Job, Plan, Request, Score
from dn2a.protocols.probing import DRAWS, Task
from dn2a.settings import EncoderSettings

Mask = NDArray[np.bool_]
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


def _cases(data: Dataset, features: Tensor, draw: int) -> Iterator[Case]:
    random, everything = np.random.default_rng(draw), np.ones(len(data), dtype=bool)
    labels, domains = codes(data.labels), codes(data.domains)
    rank = random.permutation(labels.max() + 1)[labels]
    turn = (domains + draw) % (domains.max() + 1)

    def one_percent(kept: Mask) -> Mask:
        return draw_share(replace(data, labels=np.where(kept, data.labels, "")), 0.01, draw)

    def three_a_class(among: Mask) -> Mask:
        order = random.permutation(np.flatnonzero(among))
        picks = [order[labels[order] == label][:3] for label in range(labels.max() + 1)]
        return np.isin(np.arange(len(data)), np.concatenate(picks))

    yield Case(_EVERY_SOURCE, everything, one_percent(everything))
    yield Case("3 labels a class, one source", everything, three_a_class(turn == 0))
    rows = torch.arange(len(data))
    picks = choose(features, torch.from_numpy(domains), rows < 0, 21, draw)
    yield Case("21 labels from suggest", everything, torch.isin(rows, picks).numpy())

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
    opened = open_encoder(encoder, settings)
    data, _, features = opened.embed(task.sources[task.sources.splits == "train"])
    tests, _, test_features = opened.embed(task.tests)
    scores = []
    for draw in range(seed * DRAWS, (seed + 1) * DRAWS):
        for case in _cases(data, features, draw):
            # A class that the labels miss costs its images, unless it is unnamed on purpose.
            classes = data[case.shown].classes
            truth = torch.from_numpy(codes(tests.labels, classes))
            counted = truth >= 0 if case.name == _UNNAMED else torch.ones(len(truth), dtype=bool)  # type: ignore[call-overload]
            problem = Problem.of(
                data[case.kept],
                features[torch.from_numpy(case.kept)],
                classes,
                case.shown[case.kept],
            )
            if "no domain" in case.name:
                problem = replace(problem, domains=torch.zeros_like(problem.domains))
            fitter = Propagation(problem)
            head = fitter(*problem.everything)
            guesses = {
                "propagate": head.logits(test_features).argmax(1),
                **_peers(problem, test_features),
            }
            values = {
                (case.name, row): (guess == truth)[counted].float().mean()
                for row, guess in guesses.items()
            }
            if case.name in (_EVERY_SOURCE, _UNNAMED):
                checks = _promises(head, problem, fitter, test_features, truth)
                values |= {(f"{case.name}: what fit promises", row): v for row, v in checks.items()}
            scores += [
                Score(
                    measure,
                    row,
                    task.name,
                    f"{seed}/{draw}",
                    100 * float(value),
                    int(counted.sum()),
                )
                for (measure, row), value in values.items()
            ]
    return scores


def _peers(problem: Problem, tests: Tensor) -> dict[str, Tensor]:
    def regression(x: Tensor, unseen: Tensor) -> Tensor:
        fitted = LogisticRegression(class_weight="balanced", max_iter=300)
        fitted.fit(x[given].numpy(), labels[given].numpy())
        return torch.from_numpy(fitted.predict(unseen.numpy()))

    labels, given = problem.labels, problem.labels >= 0
    unit, unit_tests = normalize(problem.features), normalize(tests)
    with warnings.catch_warnings(action="ignore"):
        spreading = LabelSpreading("knn", n_neighbors=10, alpha=0.9, max_iter=100)
        spreading.fit(unit.numpy(), labels.numpy())
        return {
            "logistic regression": regression(problem.features, tests),
            "logistic regression, unit length": regression(unit, unit_tests),
            "LabelSpreading": torch.from_numpy(spreading.predict(unit_tests.numpy())),
        }


def _promises(
    head: Head, problem: Problem, fitter: Propagation, tests: Tensor, truth: Tensor
) -> dict[str, Tensor]:
    """The estimate, the confidences and "unknown", against the truth; all as shares."""
    judged = validation.leave_sources_out(problem, fitter)
    expected = validation.estimate(problem, judged, [str(d) for d in range(len(PACS_SIZES))])
    if judged is None or "reason" in expected:
        return {}
    validation.calibrate(head, problem, judged)
    known = truth >= 0
    confidence, guess = head.logits(tests[known]).softmax(dim=1).max(dim=1)
    right = (guess == truth[known]).float()
    gaps = torch.zeros(10).index_add_(0, (10 * confidence).long().clamp(max=9), confidence - right)
    unfamiliar = (head.familiarity(tests) < head.familiar_above).float()
    values = {
        "true accuracy": right.mean(),
        **{
            f"estimate: {key}": torch.tensor(expected[key] / 100)
            for key in ("accuracy", "low", "high")
        },
        "truth inside the interval": (expected["low"] <= 100 * right.mean())
        & (100 * right.mean() <= expected["high"]),
        "calibration error (10 bins)": gaps.abs().sum() / len(right),
        "known classes called unknown": unfamiliar[known].mean(),
    }
    return (
        values
        if known.all()
        else values | {"other classes called unknown": unfamiliar[~known].mean()}
    )
