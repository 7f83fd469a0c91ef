"""PACS with one domain left out: Table 1 of the paper."""

from pathlib import Path

from dn2a.benchmark.datasets.layouts import PACS_SIZES, read_pacs
from dn2a.benchmark.jobs import Plan, Request
from dn2a.benchmark.probing import PROBE_NOTE, Task, comparison_jobs
from dn2a.settings import Checked


class Options(Checked):
    propagate: bool = False


def plan(request: Request) -> Plan:
    copy, targets = read_pacs(Path(request.data)), request.chosen_targets(list(PACS_SIZES))
    classifiers = [*Task.classifiers, *["propagate"] * request.options(Options).propagate]
    tasks = [Task.leaving_out(copy.data, target, classifiers=classifiers) for target in targets]
    jobs = comparison_jobs(request, tasks)
    return Plan(
        jobs, [*copy.notes, PROBE_NOTE], copy.is_official and len(targets) == len(PACS_SIZES)
    )
