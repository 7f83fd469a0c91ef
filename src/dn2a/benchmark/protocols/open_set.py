"""Open-set PACS: DAML from several kinds of starting weights. Table S-1 of the paper."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from dn2a._util.hardware import pick_device, seeded
from dn2a._util.process import reusing_memory
from dn2a.benchmark.baselines.daml import DAML
from dn2a.benchmark.baselines.loaded_images import LoadedImages
from dn2a.benchmark.datasets.catalogue import PACS_CLASSES
from dn2a.benchmark.datasets.layouts import PACS_SIZES, read_pacs
from dn2a.benchmark.jobs import Plan, Request, Score
from dn2a.benchmark.probing import IMAGENET, Task, job_on_encoder
from dn2a.networks.encoder import Encoder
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
            kept = whole.sources[np.array([c in held[d] for d, c in pairs])]
            task = Task(target, kept, whole.tests)
            for row in request.methods or ("random", "simclr", "dn2a", "imagenet", "imagenet+dn2a"):
                start = IMAGENET if row.startswith("imagenet+") else {}
                changes = _STARTS.get(row) or {**start, "method": row.removeprefix("imagenet+")}
                settings = request.resolved(seed=seed, **changes)
                score = partial(_score, task, row, settings, options)
                own = None if row in _STARTS else task.sources
                jobs.append(job_on_encoder(request, f"{row}-{target}-{seed}", settings, own, score))
    note = (
        f"DAML for {options.steps:,} steps on all source labels; rows name its starting weights. "
        "Sources take their classes in alphabetical order. Accuracy is on the known classes, with "
        f"nothing rejected. The threshold rejects {_KNOWN_REJECTED:.0%} of source validation; the "
        "tuned one best tells its mistakes from the rest; the oracle's is the best of ten on "
        "the target, as published."
    )
    return Plan(jobs, [*copy.notes, note])


def h_score(probabilities: Tensor, labels: Tensor, threshold: Tensor) -> float:
    """The harmonic mean of accuracy on known images, and the share of unknown ones rejected."""
    confidence, guesses = probabilities.max(dim=1)
    known = ((guesses == labels) & (confidence >= threshold))[labels >= 0].float().mean()
    unknown = (confidence < threshold)[labels < 0].float().mean()
    return float(2 * known * unknown / (known + unknown).clamp(min=1e-12))


def tuned_threshold(probabilities: Tensor, labels: Tensor) -> Tensor:
    """The best for the H-score on source images, of which the mistaken stand in for unknown ones.

    A weak network is no less sure of an unknown image, so rejecting a few scores next to nothing.
    """
    confidence, guesses = probabilities.max(dim=1)
    if (right := guesses == labels).all():
        return confidence.min()
    tried = confidence.quantile(torch.linspace(0, 1, 101, device=confidence.device))
    return max(tried, key=partial(h_score, probabilities, labels.where(right, -1)))


def _score(
    task: Task, row: str, settings: PretrainSettings, options: Options, encoder: Encoder
) -> list[Score]:
    load = partial(LoadedImages, classes=_KNOWN, side=settings.image_size)
    training = task.sources[task.sources.splits == "train"]
    with seeded(settings.seed), reusing_memory():
        daml = DAML(encoder, len(_SOURCE_CLASSES), len(_KNOWN)).to(pick_device())
        by_source = [load(training[training.domains == d]) for d in sorted(set(training.domains))]
        daml.fit(by_source, options.steps)
    judges = load(task.sources[task.sources.splits == "val"])
    validation = judges.outputs(daml)
    tests = load(task.tests)
    probabilities, labels = tests.outputs(daml), tests.labels

    confidence = probabilities.amax(dim=1)
    tried = torch.linspace(float(confidence.min()), float(confidence.max()), 10)
    threshold = validation.amax(dim=1).quantile(_KNOWN_REJECTED)
    rejected = (confidence < threshold).float()
    values = {
        "accuracy": float((probabilities.argmax(dim=1) == labels)[labels >= 0].float().mean()),
        "H-score": h_score(probabilities, labels, threshold),
        "known images rejected": float(rejected[labels >= 0].mean()),
        "unknown images rejected": float(rejected[labels < 0].mean()),
        "H-score, threshold tuned on the sources": h_score(
            probabilities, labels, tuned_threshold(validation, judges.labels)
        ),
        "H-score, threshold chosen on the target (oracle)": max(
            h_score(probabilities, labels, t) for t in tried
        ),
    }
    return [
        Score(m, row, task.name, str(settings.seed), 100 * v, len(tests)) for m, v in values.items()
    ]
