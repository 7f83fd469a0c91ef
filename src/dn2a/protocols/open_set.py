"""Open-set PACS: DAML from several kinds of starting weights. Table S-1 of the paper."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from dn2a.data.catalogue import PACS_CLASSES
from dn2a.hardware import pick_device, reusing_memory, seeded
from dn2a.opening import open_encoder
from dn2a.protocols.daml import DAML
from dn2a.protocols.datasets import PACS_SIZES, read_pacs
from dn2a.protocols.jobs import Job, Plan, Request, Score
from dn2a.protocols.pool import Pool
from dn2a.protocols.probing import IMAGENET, Task, pretrained, starting_encoder, views_of
from dn2a.settings import Checked, PretrainSettings

# For the three sources in alphabetical order; "person" is in the target only.
_SOURCE_CLASSES = (
    ("dog", "elephant", "guitar"),
    ("dog", "giraffe", "horse"),
    ("elephant", "giraffe", "house"),
)
_KNOWN = list(PACS_CLASSES[:6])
_KNOWN_REJECTED = 0.05
_STARTS: dict[str, dict[str, object]] = {"random": {"pretrained": False}, "imagenet": IMAGENET}


class Options(Checked):
    steps: int = Field(default=30 * 101, ge=1)


def plan(request: Request) -> Plan:
    options, copy, jobs = request.options(Options), read_pacs(Path(request.data)), []
    for seed in range(request.seeds):
        for target in request.chosen_targets(list(PACS_SIZES)):
            whole = Task.leaving_out(copy.data, target)
            held = dict(zip(sorted(set(whole.sources.domains)), _SOURCE_CLASSES, strict=True))
            pairs = zip(whole.sources.domains, whole.sources.labels, strict=True)
            task = Task(
                target, whole.sources[np.array([c in held[d] for d, c in pairs])], whole.tests
            )
            for row in request.methods or ("random", "simclr", "dn2a", "imagenet", "imagenet+dn2a"):
                changes = _STARTS.get(row) or {
                    **(IMAGENET if row.startswith("imagenet+") else {}),
                    "method": row.removeprefix("imagenet+"),
                }
                settings = request.resolved(seed=seed, **changes)
                views = 0 if row in _STARTS else views_of(settings, task.sources)
                jobs.append(
                    Job(
                        f"{row}-{target}-{seed}",
                        partial(_run, request, task, row, settings, options),
                        views,
                    )
                )
    note = (
        f"DAML for {options.steps:,} steps on all source labels; rows name its starting weights. "
        "Sources take their classes in alphabetical order. Accuracy is on the known classes, with "
        f"nothing rejected. The threshold rejects {_KNOWN_REJECTED:.0%} of source validation; the "
        "oracle's is the best of ten on the target, as published."
    )
    return Plan(jobs, [*copy.notes, note])


def h_score(probabilities: Tensor, labels: Tensor, threshold: Tensor) -> float:
    """The harmonic mean of accuracy on known images, and the share of unknown ones rejected."""
    confidence, guesses = probabilities.max(dim=1)
    known = ((guesses == labels) & (confidence >= threshold))[labels >= 0].float().mean()
    unknown = (confidence < threshold)[labels < 0].float().mean()
    return float(2 * known * unknown / (known + unknown).clamp(min=1e-12))


def _run(
    request: Request, task: Task, row: str, settings: PretrainSettings, options: Options
) -> list[Score]:
    if row in _STARTS:
        encoder = starting_encoder(settings).encoder
    else:
        name = f"{row}-{task.name}-{settings.seed}"
        encoder = open_encoder(pretrained(request, name, task.sources, settings)).encoder
    pool = partial(Pool, classes=_KNOWN, side=settings.image_size)
    training = task.sources[task.sources.splits == "train"]
    with seeded(settings.seed), reusing_memory():
        daml = DAML(encoder, len(_SOURCE_CLASSES), len(_KNOWN)).to(pick_device())
        daml.fit(
            [pool(training[training.domains == d]) for d in sorted(set(training.domains))],
            options.steps,
        )
    validation = pool(task.sources[task.sources.splits == "val"]).outputs(daml)
    tests = pool(task.tests)
    probabilities, labels = tests.outputs(daml), tests.labels

    confidence = probabilities.amax(dim=1)
    tried = torch.linspace(float(confidence.min()), float(confidence.max()), 10)
    values = {
        "accuracy": float((probabilities.argmax(dim=1) == labels)[labels >= 0].float().mean()),
        "H-score": h_score(probabilities, labels, validation.amax(dim=1).quantile(_KNOWN_REJECTED)),
        "H-score, threshold chosen on the target (oracle)": max(
            h_score(probabilities, labels, t) for t in tried
        ),
    }
    return [
        Score(m, row, task.name, str(settings.seed), 100 * v, len(tests)) for m, v in values.items()
    ]
