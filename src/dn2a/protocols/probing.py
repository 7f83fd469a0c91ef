"""The paper's three steps as jobs: pretrain on the sources, probe with few labels, test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dn2a.api.fit import fit_model
from dn2a.api.pretrain import pretrain
from dn2a.classifiers import Problem, fitter_for
from dn2a.data.dataset import Dataset, codes
from dn2a.data.splits import draw_share
from dn2a.methods import find_method
from dn2a.opening import Opened, open_encoder
from dn2a.protocols.jobs import Job, Request, Score
from dn2a.run import Run
from dn2a.settings import FitSettings, PretrainSettings

DRAWS = 3
IMAGENET: dict[str, object] = {"backbone": "resnet18.tv_in1k", "pretrained": True}
PROBE_NOTE = (
    "Probes: pooled features; kNN with K = 1; linear by SGD at rate 30 for 30 epochs, its epoch "
    f"chosen on the sources' validation images; {DRAWS} draws of the labels for each training seed."
)


@dataclass(frozen=True)
class Task:
    """Source images to train on, and the unseen images to test on."""

    name: str
    sources: Dataset
    tests: Dataset
    fractions: Sequence[float] = (0.01, 0.05, 0.1)
    classifiers: Sequence[str] = ("knn", "linear")

    @classmethod
    def leaving_out(cls, data: Dataset, target: str, **options: Any) -> "Task":
        return cls(target, data.sources([target]), data[data.in_domains([target])], **options)


def accuracy_by_domain(tests: Dataset, right: np.ndarray, *names: str) -> list[Score]:
    """`names` are the measure, the row and the repeat."""
    measure, row, repeat = names
    own = {domain: right[tests.domains == domain] for domain in dict.fromkeys(tests.domains)}
    return [Score(measure, row, d, repeat, 100 * float(r.mean()), len(r)) for d, r in own.items()]


def probe(task: Task, opened: Opened, row: str, seed: int) -> list[Score]:
    draws = range(seed * DRAWS, (seed + 1) * DRAWS)
    widest = [draw_share(task.sources, max(task.fractions), draw) for draw in draws]
    needed = np.any([*widest, task.sources.splits == "val"], axis=0)
    needed |= "propagate" in task.classifiers
    sources, _, features = opened.embed(task.sources[needed])
    tests, _, test_features = opened.embed(task.tests)
    classes, scores, propagation = task.sources.classes, [], None
    for fraction in task.fractions:
        for classifier in task.classifiers:
            for draw in draws:
                drawn = set(task.sources.paths[draw_share(task.sources, fraction, draw)])
                shown = np.array([path in drawn for path in sources.paths])
                problem = Problem.of(sources, features, classes, shown)
                settings = FitSettings(classifier=classifier, solver="sgd", seed=draw)  # type: ignore[arg-type]
                if classifier == "propagate":  # its graph does not depend on the labels
                    fitter = propagation = propagation or fitter_for(problem, settings)
                else:
                    fitter = fitter_for(problem, settings)
                head = fitter(*problem.everything)
                right = head.logits(test_features).argmax(1).numpy() == codes(tests.labels, classes)
                measure = f"{'kNN' if classifier == 'knn' else classifier}, {fraction:.0%} labels"
                scores += accuracy_by_domain(tests, right, measure, row, f"{seed}/{draw}")
    return scores


def views_of(settings: PretrainSettings, sources: Dataset) -> int:
    count = int((sources.splits == "train").sum())
    return (
        find_method(settings.method).view_count
        * settings.epochs
        * (count - count % min(settings.batch_size, count))
    )


def pretrained(request: Request, name: str, sources: Dataset, settings: PretrainSettings) -> Run:
    values = settings.model_dump(mode="json")
    with request.lock(name):
        return pretrain(sources, request.run_folder(name), recipe="paper", settings=values)


def finetuned(
    task: Task,
    opened: Opened,
    settings: PretrainSettings,
    epochs: int,
    is_trained: bool,
    rate: float | None = None,
) -> tuple[Dataset, np.ndarray]:
    """Fine-tune a copy of the encoder on the task; gives the tests and which were right."""
    asked = FitSettings(
        classifier="finetune",
        epochs=epochs,
        learning_rate=rate,
        seed=settings.seed,
        flip=settings.flip,
        pretrained=is_trained or settings.pretrained,
    )
    model = fit_model(task.sources, opened, asked)
    tests, _, features = opened._replace(encoder=model.encoder).embed(task.tests)
    return tests, model.head.logits(features).argmax(1).numpy() == codes(
        tests.labels, model.classes
    )


def starting_encoder(settings: PretrainSettings) -> Opened:
    """The recipe's encoder before any pretraining."""
    return open_encoder(settings.backbone, settings.encoder)


def baseline_job(request: Request, task: Task, seed: int) -> Job:
    settings = request.resolved(seed=seed)
    row = "frozen encoder" if settings.pretrained or settings.weights else "untrained encoder"
    name = f"{row.split()[0]}-{task.name}-{seed}"
    return Job(name, lambda: probe(task, starting_encoder(settings), row, seed))


def method_job(request: Request, task: Task, row: str, seed: int, **changes: Any) -> Job:
    settings, name = request.resolved(seed=seed, **changes), f"{row}-{task.name}-{seed}"

    def run() -> list[Score]:
        return probe(
            task, open_encoder(pretrained(request, name, task.sources, settings)), row, seed
        )

    return Job(name, run, views_of(settings, task.sources))


def comparison_jobs(request: Request, tasks: Sequence[Task]) -> list[Job]:
    """The starting encoder and each method, on every task and seed."""
    jobs = []
    for seed in range(request.seeds):
        for task in tasks:
            jobs.append(baseline_job(request, task, seed))
            for method in request.methods or [request.resolved().method]:
                jobs.append(method_job(request, task, method, seed, method=method))
    return jobs
