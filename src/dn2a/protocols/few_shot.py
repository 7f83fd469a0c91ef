"""Few-shot adaptation between two domains, as on Office-31: Table S-2 of the paper.

The target's unlabelled images are trained on, so this is adaptation and not generalisation.
"""

import itertools
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field

from dn2a.data.dataset import Dataset
from dn2a.errors import DN2AError
from dn2a.hardware import reusing_memory, seeded
from dn2a.opening import open_encoder
from dn2a.protocols.adaptation import PCS, cds
from dn2a.protocols.datasets import Key, as_dataset, index_images, key_of, read_lists
from dn2a.protocols.jobs import Job, Plan, Request, Score
from dn2a.protocols.pool import Pool
from dn2a.protocols.probing import Task, finetuned, pretrained, starting_encoder, views_of
from dn2a.settings import Checked, PretrainSettings

_SHOTS = (1, 3)
_OWN_LOOPS = ("source-only", "cds", "pcs-basic", "pcs")


class Options(Checked):
    epochs: int = Field(default=7, ge=1)
    finetune_epochs: int = Field(default=30, ge=1)


def plan(request: Request) -> Plan:
    root, options = Path(request.data), request.options(Options)
    images = index_images(root)
    domains = sorted({domain for domain, _, _ in images})
    if len(domains) < 2:
        raise DN2AError(f"{root} needs two or more folders domain/class/image")
    data = as_dataset(root, images, dict.fromkeys(images, "train"))
    lists = read_lists(
        root, [f"{domain}_labeled_{shots}.txt" for domain in domains for shots in _SHOTS]
    )
    for listed in (lists or {}).values():
        as_dataset(root, images, dict.fromkeys(listed, "train"))  # names what is missing

    jobs = []
    for seed in range(request.seeds):
        for pair in request.chosen_targets(
            [":".join(p) for p in itertools.permutations(domains, 2)]
        ):
            names = pair.split(":")
            source, target = (data[data.domains == name] for name in names)
            sources = {
                n: _with_shots(source, (lists or {}).get(f"{names[0]}_labeled_{n}.txt"), n, seed)
                for n in _SHOTS
            }
            both = replace(data, labels=np.full(len(data), "", object))[data.in_domains(names)]
            for row in request.methods or (*_OWN_LOOPS, "dn2a"):
                settings = request.resolved(
                    seed=seed, **({} if row in _OWN_LOOPS else {"method": row})
                )
                tasks = {n: Task(pair, own, target) for n, own in sources.items()}
                run = partial(_run, request, tasks, both, row, settings, options)
                jobs.append(
                    Job(
                        f"{row}-{pair}-{seed}",
                        run,
                        0 if row in _OWN_LOOPS else views_of(settings, both),
                    )
                )
    notes = [
        "Adaptation: the target's images are unlabelled training data, and the test set. "
        "Columns are source:target.",
        f"Shots: {'the lists of the copy' if lists else 'drawn by seed'}. CDS and PCS train "
        f"{options.epochs} epochs; all rows but PCS then fine-tune {options.finetune_epochs} "
        "epochs on the shots. The last epoch is reported, while the published runs stop on target "
        "accuracy. pcs-basic lacks APCU and MIM.",
    ]
    return Plan(jobs, notes)


def _with_shots(source: Dataset, listed: list[Key] | None, shots: int, seed: int) -> Dataset:
    """The source with all labels removed but the shots'."""
    if listed:
        kept = np.array([key_of(Path(path).parts) in listed for path in source.paths])
    else:
        order = np.random.default_rng(seed).permutation(len(source))
        picks = [order[source.labels[order] == name][:shots] for name in source.classes]
        kept = np.isin(np.arange(len(source)), np.concatenate(picks))
    return replace(source, labels=np.where(kept, source.labels, ""))


def _run(
    request: Request,
    tasks: dict[int, Task],
    both: Dataset,
    row: str,
    settings: PretrainSettings,
    options: Options,
) -> list[Score]:
    first, scores = tasks[_SHOTS[0]], []
    if row in _OWN_LOOPS:
        opened = starting_encoder(settings)
    else:
        opened = open_encoder(
            pretrained(request, f"{row}-{first.name}-{settings.seed}", both, settings)
        )
    pool = partial(Pool, classes=first.sources.classes, side=opened.encoder.spec.resize)
    with seeded(settings.seed), reusing_memory():
        if row == "cds":
            cds(opened.encoder, pool(first.sources), pool(first.tests), options.epochs)
        for shots, task in tasks.items():
            if row.startswith("pcs"):
                target, classes = pool(task.tests), len(first.sources.classes)
                truth, target.labels = (
                    target.labels,
                    target.labels.new_full(target.labels.shape, -1),
                )
                model = PCS(
                    starting_encoder(settings).encoder,
                    pool(task.sources),
                    target,
                    classes,
                    row == "pcs",
                )
                model.fit(options.epochs)
                right = (model.predict(target) == truth).cpu().numpy()
            else:
                _, right = finetuned(
                    task, opened, settings, options.finetune_epochs, row != "source-only"
                )
            value = 100 * float(right.mean())
            scores.append(
                Score(f"{shots}-shot", row, task.name, str(settings.seed), value, len(right))
            )
    return scores
