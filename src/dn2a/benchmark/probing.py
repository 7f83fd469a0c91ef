"""The paper's three steps as jobs: pretrain on the sources, probe with few labels, test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from dn2a._util.arrays import Mask
from dn2a.api.fit import usable_images
from dn2a.api.pretrain import pretrain
from dn2a.artifacts.encoders import EncoderName, open_encoder
from dn2a.benchmark.jobs import Job, Request, Score
from dn2a.classify.classifier import Classifier
from dn2a.classify.fitting import fitter_for
from dn2a.classify.workspace import Workspace, classes_to_fit
from dn2a.data.sampling import draw_share
from dn2a.data.table import Table, codes
from dn2a.methods import find_method
from dn2a.networks.encoder import Encoder
from dn2a.settings import EncoderSettings, FitSettings, PretrainSettings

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
    sources: Table
    tests: Table
    fractions: Sequence[float] = (0.01, 0.05, 0.1)
    classifiers: Sequence[str] = ("knn", "linear")

    @classmethod
    def leaving_out(cls, data: Table, target: str, **options: Any) -> "Task":
        return cls(target, data.sources([target]), data[data.in_domains([target])], **options)


def accuracy_by_domain(tests: Table, right: np.ndarray, *names: str) -> list[Score]:
    """`names` are the measure, the row and the repeat."""
    measure, row, repeat = names
    own = {domain: right[tests.domains == domain] for domain in dict.fromkeys(tests.domains)}
    return [Score(measure, row, d, repeat, 100 * float(r.mean()), len(r)) for d, r in own.items()]


def right_on(tests: Workspace, classifier: Classifier, sources: Workspace) -> Mask:
    truth = codes(tests.table.labels, classes_to_fit(sources.table))
    return classifier.predict(tests.features) == truth


def probe(task: Task, encoder: Encoder, row: str, seed: int) -> list[Score]:
    draws, whole = range(seed * DRAWS, (seed + 1) * DRAWS), task.sources
    widest = [draw_share(whole, max(task.fractions), draw) for draw in draws]
    needed = np.any([*widest, whole.splits == "val"], axis=0) | ("propagate" in task.classifiers)
    sources = Workspace.open(whole[needed], encoder, sets_range=True)
    tests, scores = Workspace.open(task.tests, sources.encoder), []
    embedded = codes(sources.table.paths, whole.paths.tolist())
    for fraction, classifier, draw in product(task.fractions, task.classifiers, draws):
        sources.set_labels(whole.showing(draw_share(whole, fraction, draw))[embedded])
        fit = fitter_for(FitSettings(classifier=classifier, solver="sgd", seed=draw))  # type: ignore[arg-type]
        right = right_on(tests, fit(sources.examples), sources)
        measure = f"{'kNN' if classifier == 'knn' else classifier}, {fraction:.0%} labels"
        scores += accuracy_by_domain(tests.table, right, measure, row, f"{seed}/{draw}")
    return scores


def views_of(settings: PretrainSettings, sources: Table) -> int:
    count = int((sources.splits == "train").sum())
    in_batches = count - count % min(settings.batch_size, count)
    return find_method(settings.method).view_count * settings.epochs * in_batches


def paper_encoder(name: EncoderName, settings: EncoderSettings | None = None) -> Encoder:
    return open_encoder(name, settings).encoder.network().centre_cropping()


def job_on_encoder(
    request: Request,
    name: str,
    settings: PretrainSettings,
    unlabelled: Table | None,
    score: Callable[[Encoder], list[Score]],
    run_name: str = "",
) -> Job:
    """Score the recipe's encoder: after pretraining on `unlabelled`, or else as it starts."""
    if unlabelled is None:
        return Job(name, lambda: score(paper_encoder(settings.backbone, settings.encoder)))

    def run() -> list[Score]:
        folder, values = request.run_folder(run_name or name), settings.model_dump(mode="json")
        with request.lock(run_name or name):
            done = pretrain(unlabelled, folder, recipe="paper", settings=values)
        return score(paper_encoder(done))

    return Job(name, run, views_of(settings, unlabelled), settings)


def finetuned(
    task: Task, encoder: Encoder, settings: PretrainSettings, is_trained: bool, **changes: Any
) -> tuple[Table, Mask]:
    """Fine-tune a copy of the encoder on the task; gives the tests and which were right."""
    changes |= {"seed": settings.seed, "flip": settings.flip}
    asked = FitSettings(
        classifier="finetune", pretrained=is_trained or settings.pretrained, **changes
    )
    sources = Workspace.open(usable_images(task.sources, asked), encoder, sets_range=True)
    tuned, fitted = sources.fit(asked)
    tests = Workspace.open(task.tests, tuned)
    return tests.table, right_on(tests, fitted.classifier, sources)


def comparison_jobs(request: Request, tasks: Sequence[Task]) -> list[Job]:
    """The starting encoder and each method, on every task and seed."""
    jobs = []
    for seed, task in product(range(request.seeds), tasks):
        settings = request.resolved(seed=seed)
        start = "frozen" if settings.pretrained or settings.weights else "untrained"
        score = partial(probe, task, row=f"{start} encoder", seed=seed)
        jobs.append(job_on_encoder(request, f"{start}-{task.name}-{seed}", settings, None, score))
        for method in request.methods or [settings.method]:
            name, own = f"{method}-{task.name}-{seed}", request.resolved(seed=seed, method=method)
            jobs.append(
                job_on_encoder(request, name, own, task.sources, partial(score, row=method))
            )
    return jobs
