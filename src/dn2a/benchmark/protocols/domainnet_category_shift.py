"""DomainNet, pretrained on other classes than those tested: Table 3 and Figure 4 of the paper."""

from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field

from dn2a.benchmark.jobs import Plan, Request, Score
from dn2a.benchmark.probing import IMAGENET, Task, accuracy_by_domain, finetuned, job_on_encoder
from dn2a.benchmark.protocols.domainnet import CLASSES, read_domainnet, tasks
from dn2a.errors import DN2AError
from dn2a.networks.encoder import Encoder
from dn2a.settings import Checked, PretrainSettings

_MEASURE = "fine-tuned"
_SWEPT_CLASSES, _SWEPT_EPOCHS = (20, 40, 60, 80, 100), (0.2, 0.4, 0.6, 0.8, 1.0)


class Options(Checked):
    classes: int = Field(default=40, ge=1)
    epochs: int = Field(default=30, ge=1)


def plan(request: Request) -> Plan:
    options, copy = request.options(Options), read_domainnet(Path(request.data), classes=None)
    others = np.random.default_rng(0).permutation(sorted(set(copy.data.classes) - set(CLASSES)))
    epochs, method = request.resolved().epochs, request.resolved().method

    # Per row: the changed settings, and the number of pretraining classes.
    rows: dict[str, tuple[dict[str, object], int]] = {}
    for name in request.methods or ("random", "imagenet", method, "class-sweep", "epoch-sweep"):
        if name == "random":
            rows["random weights"] = {"pretrained": False}, 0
        elif name == "imagenet":
            rows["ImageNet weights"] = IMAGENET, 0
        elif name == "class-sweep":
            rows |= {f"{method}, {count} classes": ({}, count) for count in _SWEPT_CLASSES}
        elif name == "epoch-sweep":
            lengths = (max(1, round(share * epochs)) for share in _SWEPT_EPOCHS)
            rows |= {f"{method}, {n} epochs": ({"epochs": n}, options.classes) for n in lengths}
        else:
            rows[name] = {"method": name}, options.classes
    if (needed := max(count for _, count in rows.values())) > len(others):
        raise DN2AError(
            f"{needed} classes beside the twenty are needed; the copy has {len(others)}"
        )

    jobs = []
    for seed in range(request.seeds):
        for task in tasks(request, copy.data[np.isin(copy.data.labels, CLASSES)]):
            sources = copy.data.sources(set(task.tests.domains))
            for row, (changes, count) in rows.items():
                settings = request.resolved(seed=seed, **changes)
                unlabelled = sources[np.isin(sources.labels, others[:count])] if count else None
                score = partial(_score, task, row, settings, options.epochs, count > 0)
                # Named by what it is, so that rows share the runs that they have in common.
                run = f"{settings.method}-{count}x{settings.epochs}-{task.name}-{seed}"
                name = f"{row}-{task.name}-{seed}"
                jobs.append(job_on_encoder(request, name, settings, unlabelled, score, run))
    note = (
        f"Pretraining on {options.classes} other classes, drawn with a fixed seed since the "
        f"paper's are unknown; then {options.epochs} epochs of fine-tuning on all of the twenty."
    )
    return Plan(jobs, [*copy.notes, note], overall=True)


def _score(
    task: Task, row: str, settings: PretrainSettings, epochs: int, trained: bool, encoder: Encoder
) -> list[Score]:
    tests, right = finetuned(task, encoder, settings, trained, epochs=epochs, learning_rate=1e-3)
    return accuracy_by_domain(tests, right, _MEASURE, row, str(settings.seed))
