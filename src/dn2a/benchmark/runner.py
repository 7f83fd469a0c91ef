"""`benchmark`: the paper's tables as resumable sets of jobs."""

import importlib
import json
import os
import pkgutil
import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from dn2a import __version__
from dn2a._util.files import PathLike, claiming, json_bytes, read_json, write_bytes
from dn2a._util.results import Summary, columns_of
from dn2a.api.options import Names, as_names, check_devices, overrides
from dn2a.benchmark import protocols, tables
from dn2a.benchmark.jobs import Plan, Request, Score, collect, work_through
from dn2a.distributed.launcher import launch
from dn2a.errors import DN2AError, some, unknown
from dn2a.methods import METHODS, find_method
from dn2a.settings import Checked, differences, read_recipe

PROTOCOLS = [module.name.replace("_", "-") for module in pkgutil.iter_modules(protocols.__path__)]
_MARKER = "benchmark.json"


def benchmark(
    name: str,
    data: PathLike,
    out: PathLike,
    *,
    recipe: PathLike = "adapt",
    method: Names = None,
    target: Names = None,
    seeds: int = 1,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    devices: int = 1,
    list_jobs: bool = False,
) -> Summary:
    """Run a protocol, and write `results.json`, `results.md` and `results.tex` into `out`.

    The same call again resumes. Further methods, targets or seeds reuse the finished jobs.

    Args:
        recipe, epochs, settings: the pretraining, as in `pretrain`.
        method: the methods or rows to run.
        target: the target domains, by default all.
        seeds: training seeds, counted from 0.
        devices: processes that take jobs at once, each with its own GPU.
        list_jobs: only return the jobs and their cost.
    """
    if name not in PROTOCOLS:
        raise unknown("benchmark", name, PROTOCOLS)
    check_devices(devices)
    values = overrides(settings, epochs=epochs)
    if seeds < 1 or values.keys() & {"seed", "holdout", "method"}:
        raise DN2AError("choose a benchmark's runs with --seeds (1 or more), --target and --method")
    methods = (method,) if isinstance(method, str) else tuple(dict.fromkeys(method or ()))
    request = Request(
        name, str(data), str(out), str(recipe), values, methods, as_names(target), seeds
    )
    plan = _plan(request)
    if list_jobs:
        names = ("name", "views", "done")
        rows = [(job.name, job.views, request.result_file(job.name).exists()) for job in plan.jobs]
        jobs = [dict(zip(names, row, strict=True)) for row in rows]
        return Summary(jobs=jobs).shown_as(columns_of(names, rows))

    with claiming(Path(out), _MARKER, "benchmark's folder"):
        _check_same_benchmark(request, plan)
        if devices > 1:
            with tempfile.TemporaryDirectory() as scratch:
                Path(scratch, "request.json").write_text(json.dumps(asdict(request)))
                launch(devices, take_jobs, Path(scratch), joined=False)
        work_through(request, plan.jobs)
        results = _results(request, plan)
        write_bytes(Path(out, "results.json"), json_bytes(results, indent=None))
        write_bytes(Path(out, "results.md"), tables.markdown(results).encode())
        write_bytes(Path(out, "results.tex"), tables.latex(results).encode())
    scores = columns_of(Score._fields, (list(score.values()) for score in results["scores"]))
    return Summary(results).shown_as(scores, " ".join(results["notes"]))


def _plan(request: Request) -> Plan:
    protocol = importlib.import_module(f"dn2a.benchmark.protocols.{request.name.replace('-', '_')}")
    request.options(getattr(protocol, "Options", Checked))
    plan = protocol.plan(request)
    if used := [job.settings for job in plan.jobs if job.settings]:
        idle = [name for name in request.settings if all(name in own.unused() for own in used)]
        used[0].refusing_unused(idle)
    return plan


def take_jobs(folder: Path) -> None:
    """One process's part in a benchmark on several devices."""
    request = Request(**json.loads((folder / "request.json").read_text()))
    work_through(request, _plan(request).jobs)


def _check_same_benchmark(request: Request, plan: Plan) -> None:
    marker = Path(request.out, _MARKER)
    asked = {"benchmark": request.name, "data": os.path.realpath(request.data)}
    # The options of real-domains only choose among its jobs.
    given = request.other_settings() if request.name == "real-domains" else request.settings
    asked |= read_recipe(request.recipe) | {k: str(v).lower() for k, v in given.items()}
    saved = read_json(marker) if marker.exists() else asked
    # A method's table counts only once that method is run, and until then the saved one is kept.
    run = {find_method(job.settings.method) for job in plan.jobs if job.settings}
    for name in METHODS.keys() & asked.keys() & saved.keys():
        if not any(issubclass(method, find_method(name)) for method in run):
            asked[name] = saved[name]
    if changed := differences(saved, asked):
        raise DN2AError(
            f"{request.out} holds another benchmark: {some(changed, 3)}; choose another --out"
        )
    write_bytes(marker, json_bytes(asked))


def _results(request: Request, plan: Plan) -> dict[str, Any]:
    scores, hardware = collect(request, plan.jobs)
    comparable = plan.is_official and request.recipe == "paper" and not request.settings
    notes, published = list(plan.notes), tables.published(request.name)
    if pretrains := request.pretrains:
        used = request.resolved()
        start = "pretrained" if used.pretrained or used.weights else "from scratch"
        changes = "".join(f", {key}={value}" for key, value in request.settings.items())
        notes.append(
            f"Recipe: {Path(request.recipe).name}{changes} ({used.backbone}, {start}, "
            f"{used.image_size} px, {used.epochs} epochs); training seeds: {request.seeds}."
        )
    notes.append("Cells: mean ± standard deviation over all seeds and label draws, in percent.")
    notes.append(f"Run on {some(hardware)}, with torch {torch.__version__}, dn2a {__version__}.")
    if published and not comparable:
        notes.append("Published figures are not comparable: budget, data or protocol differ.")
    return {
        "benchmark": request.name,
        "notes": notes,
        "settings": request.resolved().model_dump(mode="json") if pretrains else request.settings,
        "comparable": comparable,
        "summary": tables.summarise([*plan.summed_up(scores), *scores], plan.overall),
        "published": published,
        "scores": [score._replace(value=round(score.value, 2))._asdict() for score in scores],
    }
