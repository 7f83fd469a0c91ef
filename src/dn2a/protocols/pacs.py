"""PACS with one domain left out: Table 1 of the paper."""

from pathlib import Path

from dn2a.protocols.datasets import PACS_SIZES, read_pacs
from dn2a.protocols.jobs import Plan, Request
from dn2a.protocols.probing import PROBE_NOTE, Task, comparison_jobs


def plan(request: Request) -> Plan:
    copy, targets = read_pacs(Path(request.data)), request.chosen_targets(list(PACS_SIZES))
    jobs = comparison_jobs(request, [Task.leaving_out(copy.data, target) for target in targets])
    return Plan(
        jobs, [*copy.notes, PROBE_NOTE], copy.is_official and len(targets) == len(PACS_SIZES)
    )
