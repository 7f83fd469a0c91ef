"""The paper's ablations, on PACS or other domains, and how precise a neighbour must be."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dn2a._util.files import write_bytes
from dn2a.api.diagnose import diagnose
from dn2a.artifacts.run import Run
from dn2a.artifacts.run_setup import prepare_run, train
from dn2a.benchmark.datasets.layouts import PACS_SIZES, Copy, as_dataset, index_images, read_pacs
from dn2a.benchmark.jobs import Job, Plan, Request, Score
from dn2a.benchmark.probing import PROBE_NOTE, Task, paper_encoder, probe, views_of
from dn2a.errors import DN2AError, unknown
from dn2a.methods.ablation import AblationSettings

Changes = dict[str, Any]
# The paper's ablations are of the paper's parts, whatever the recipe adds.
_WITHOUT_OURS: Changes = {"edge_share": 0, "outlines": False, "graph_weight": 0}
_STRONG: Changes = {"neighbor_weight": 0}
_STANDARD: Changes = {**_STRONG, "views": "standard"}
_LOCK_ONLY: Changes = {"cycle": "off"}
_GEOMETRIC = ("shear_x", "shear_y", "translate_x", "translate_y", "rotate")
_TONES = ("autocontrast", "equalize", "solarize", "posterize", "contrast", "brightness")

TABLES: dict[str, dict[str, Changes]] = {
    "table-4": {
        "standard views": _STANDARD,
        "+ strong views": _STRONG,
        "+ double lock": _LOCK_ONLY,
        "+ cycle": {},
    },
    "table-5": {
        "true labels (oracle)": {**_LOCK_ONLY, "cross": "true_label"},
        "in-domain": {**_LOCK_ONLY, "cross": "in_domain"},
        "plain cross-domain": {**_LOCK_ONLY, "cross": "plain"},
        "double lock": _LOCK_ONLY,
    },
    "table-6": {"nearest in-domain": {"cycle": "nearest"}, "cycle": {}},
    "table-7": {f"k = {k}": {"k": k, "top": k} for k in (1, 2, 4, 8)},
    "table-8": {
        f"batch {size}, temperature {temperature}": {"batch_size": size, "temperature": temperature}
        for size, temperature in ((128, 0.15), (128, 0.07), (128, 0.03), (256, 0.07), (64, 0.07))
    },
    "table-s5": {
        "strong views": _STRONG,
        "+ true positives (oracle)": {**_LOCK_ONLY, "cross": "true_label"},
        "+ true negatives (oracle)": {**_STRONG, "negatives": "true_label"},
        "DN²A": {},
        "DN²A + true negatives (oracle)": {"negatives": "true_label"},
        "DN²A + false-negative elimination": {"negatives": "eliminate"},
    },
    "table-s6": {
        f"warm-up {share:.0%}": {"neighbor_start": share} for share in (0, 0.05, 0.1, 0.2)
    },
    "figure-2b": {"standard views": _STANDARD, "strong views": _STRONG, "DN²A": {}},
    "figure-5a": {"double lock": _LOCK_ONLY},
    "figure-s3": {
        "crop only": {**_STRONG, "views": "crop"},
        "+ geometric": {**_STRONG, "skip_operations": (*_TONES, "color", "sharpness")},
        "+ tones": {**_STRONG, "skip_operations": ("color", "sharpness")},
        "+ colour and sharpness": _STRONG,
        "all but rotation": {**_STRONG, "skip_operations": ("rotate",)},
        "all but geometric": {**_STRONG, "skip_operations": _GEOMETRIC},
    },
    "precision": {
        "no neighbours": _STRONG,
        **{
            f"{share:.0%} right (oracle)": {"cross": "set_precision", "precision": share}
            for share in (0.25, 0.5, 0.74, 1.0)
        },
    },
}
# These act only once λ is 1, so rows that differ in nothing else share their warm-up.
_AFTER_WARM_UP = {
    "k",
    "top",
    "cross",
    "cycle",
    "centre",
    "mask_neighbor",
    "neighbor_weight",
    "precision",
}
_SEARCHES = {"in-domain": "in_domain", "plain cross-domain": "plain", "double lock": "neighbor"}


def plan(request: Request) -> Plan:
    for name in set(request.methods) - set(TABLES):
        raise unknown("ablation", name, TABLES)
    (copy, targets), jobs = _read(Path(request.data)), []
    request = replace(request, settings=_WITHOUT_OURS | request.settings)
    for seed in range(request.seeds):
        for target in request.chosen_targets(targets):
            task = Task.leaving_out(copy.data, target, fractions=[0.05], classifiers=["knn"])
            counted = set()
            for table in request.methods or TABLES:
                for row, changes in TABLES[table].items():
                    settings = request.resolved(**{**changes, "method": "ablation", "seed": seed})
                    assert isinstance(settings, AblationSettings)
                    views = 0 if settings in counted else views_of(settings, task.sources)
                    counted.add(settings)
                    run = partial(_run, request, task, table, row, settings)
                    jobs.append(Job(f"{table}-{row}-{target}-{seed}", run, views, settings))
    note = "Rows marked as oracles train with class labels. The paper's ablations ran 600 epochs."
    return Plan(jobs, [*copy.notes, PROBE_NOTE.partition("; linear")[0] + ".", note])


def _read(root: Path) -> tuple[Copy, list[str]]:
    """The data, and its domains in the order of the columns."""
    images = index_images(root)
    domains = {domain for domain, _, _ in images}
    if len(domains & PACS_SIZES.keys()) > 2:
        return read_pacs(root), list(PACS_SIZES)
    if len(domains) < 3:
        raise DN2AError(f"{root} needs three or more folders domain/class/image")
    data = as_dataset(root, images, dict.fromkeys(images, "train"))
    return Copy(data, [], is_official=False), sorted(domains)


def _name(task: Task, settings: AblationSettings, exclude: set[str] | None = None) -> str:
    digest = hashlib.sha256(settings.model_dump_json(exclude=exclude).encode()).hexdigest()
    return f"{task.name}-{digest[:10]}"


def _trained(request: Request, task: Task, settings: AblationSettings) -> Run:
    run = Run(request.run_folder(_name(task, settings)))
    warm_up = run.folder.with_name(f"warm-up-{_name(task, settings, _AFTER_WARM_UP)}.safetensors")
    with request.lock(run.folder.name):
        prepare_run(run, task.sources, settings, overwrite=False)
        if run.read_checkpoint().position.step == 0:
            with request.lock(warm_up.stem):
                if not warm_up.exists():
                    train(run.folder, pause_at=settings.neighbor_start)
                    write_bytes(warm_up, run.checkpoint_file.read_bytes())
            write_bytes(run.checkpoint_file, warm_up.read_bytes())
        train(run.folder)
    return run


def _run(
    request: Request, task: Task, table: str, row: str, settings: AblationSettings
) -> list[Score]:
    run = _trained(request, task, settings)
    if table == "figure-5a":
        last, repeat = run.metrics[-1], str(settings.seed)
        measure, count = f"{table}: neighbours of the right class", len(task.sources)
        return [
            Score(measure, search, task.name, repeat, 100 * last[key], count)
            for search, name in _SEARCHES.items()
            if (key := f"{name}_precision") in last
        ]
    scores = probe(task, paper_encoder(run), row, settings.seed)
    if table.startswith("figure"):
        measured = diagnose(run, task.sources)
        values = {
            f"{name} x 100": 100 * (value or 0) for name, value in measured["connectivity"].items()
        }
        values["I_NCE in nats"] = measured["i_nce"]
        count, repeat = measured["connectivity_images"], str(settings.seed)
        scores += [
            Score(name, row, task.name, repeat, value, count) for name, value in values.items()
        ]
    return [score._replace(measure=f"{table}: {score.measure}") for score in scores]
