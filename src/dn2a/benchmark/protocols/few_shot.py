"""Few-shot adaptation between two domains, as on Office-31: Table S-2 of the paper.

The target's unlabelled images are trained on, so this is adaptation and not generalisation.
"""

import copy
import itertools
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field

from dn2a._util.hardware import seeded
from dn2a._util.process import reusing_memory
from dn2a.benchmark.baselines.cds_pcs import PCS, cds
from dn2a.benchmark.baselines.loaded_images import LoadedImages
from dn2a.benchmark.datasets.layouts import Key, as_dataset, index_images, key_of, read_lists
from dn2a.benchmark.jobs import Plan, Request, Score
from dn2a.benchmark.probing import Task, finetuned, job_on_encoder
from dn2a.data.sampling import draw_each_class
from dn2a.data.table import Table
from dn2a.errors import DN2AError
from dn2a.networks.encoder import Encoder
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
                score = partial(_score, tasks, row, settings, options)
                name, unlabelled = f"{row}-{pair}-{seed}", None if row in _OWN_LOOPS else both
                jobs.append(job_on_encoder(request, name, settings, unlabelled, score))
    notes = [
        "Adaptation: the target's images are unlabelled training data, and the test set. "
        "Columns are source:target.",
        f"Shots: {'the lists of the copy' if lists else 'drawn by seed'}. CDS and PCS train "
        f"{options.epochs} epochs; all rows but PCS then fine-tune {options.finetune_epochs} "
        "epochs on the shots. The last epoch is reported, while the published runs stop on target "
        "accuracy. pcs-basic lacks APCU and MIM.",
    ]
    return Plan(jobs, notes)


def _with_shots(source: Table, listed: list[Key] | None, shots: int, seed: int) -> Table:
    """The source with all labels removed but the shots'."""
    if listed:
        kept = np.array([key_of(Path(path).parts) in listed for path in source.paths])
    else:
        kept = draw_each_class(source.labels, shots, np.random.default_rng(seed))
    return replace(source, labels=source.showing(kept))


def _score(
    tasks: dict[int, Task], row: str, settings: PretrainSettings, options: Options, encoder: Encoder
) -> list[Score]:
    first, scores = tasks[_SHOTS[0]], []
    classes, epochs = first.sources.classes, options.finetune_epochs
    load = partial(LoadedImages, classes=classes, side=encoder.spec.resize)
    with seeded(settings.seed), reusing_memory():
        if row == "cds":
            cds(encoder, load(first.sources), load(first.tests), options.epochs)
        for shots, task in tasks.items():
            if row.startswith("pcs"):
                target = load(task.tests)
                truth, target.labels = target.labels, target.labels.new_full((len(target),), -1)
                start = copy.deepcopy(encoder)
                model = PCS(start, load(task.sources), target, len(classes), row == "pcs")
                model.fit(options.epochs)
                right = (model.predict(target) == truth).cpu().numpy()
            else:
                _, right = finetuned(task, encoder, settings, row != "source-only", epochs=epochs)
            value = 100 * float(right.mean())
            scores.append(
                Score(f"{shots}-shot", row, task.name, str(settings.seed), value, len(right))
            )
    return scores
