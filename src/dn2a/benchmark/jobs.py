"""A benchmark is a set of jobs. Each leaves a file of scores, and is not run again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from filelock import BaseFileLock, FileLock, Timeout

from dn2a._util.files import json_bytes, read_json, write_bytes
from dn2a._util.hardware import describe, pick_device
from dn2a._util.notices import notice
from dn2a.errors import unknown
from dn2a.features.embedder import uses_eight_bits
from dn2a.methods import resolve_settings
from dn2a.settings import Checked, PretrainSettings

_OWN = "protocol."
Options = TypeVar("Options", bound=Checked)


class Score(NamedTuple):
    """One accuracy in percent. `measure` names its table, and `repeat` its seed and label draw."""

    measure: str
    row: str
    target: str
    repeat: str
    value: float
    images: int


class Job(NamedTuple):
    name: str
    run: Callable[[], list[Score]]
    views: int = 0  # of pretraining, the bulk of the cost
    settings: PretrainSettings | None = None  # of that pretraining


@dataclass(frozen=True)
class Plan:
    """A protocol's jobs, and what a reader of its tables must know."""

    jobs: list[Job]
    notes: list[str]
    is_official: bool = False  # the published data and splits, and all of the targets
    overall: bool = False  # also show the mean weighted by test images
    summed_up: Callable[[list[Score]], list[Score]] = lambda scores: []  # tables that go first


@dataclass(frozen=True)
class Request:
    """What the user asked of a benchmark."""

    name: str
    data: str
    out: str
    recipe: str
    settings: dict[str, Any] = field(default_factory=dict)
    methods: Sequence[str] = ()
    targets: Sequence[str] = ()
    seeds: int = 1

    @property
    def pretrains(self) -> bool:
        return self.name not in ("few-labels", "new-domain", "picks", "real-domains")

    def chosen_targets(self, known: Sequence[str]) -> list[str]:
        for name in set(self.targets) - set(known):
            raise unknown("target", name, known)
        return [name for name in known if not self.targets or name in self.targets]

    def other_settings(self) -> dict[str, Any]:
        """All but the protocol's own."""
        return {key: value for key, value in self.settings.items() if not key.startswith(_OWN)}

    def resolved(self, **changes: Any) -> PretrainSettings:
        return resolve_settings(self.recipe, self.other_settings() | changes)

    def options(self, kind: type[Options]) -> Options:
        """The protocol's own settings, which are given as `protocol.NAME`."""
        own = {key: value for key, value in self.settings.items() if key.startswith(_OWN)}
        return kind.from_values({key.removeprefix(_OWN): value for key, value in own.items()})

    def lock(self, name: str) -> BaseFileLock:
        """Keeps the processes that share this benchmark from doing one thing twice."""
        return FileLock(Path(self.out, "jobs", f".{quote(name)}.lock"))

    def run_folder(self, job: str) -> Path:
        return Path(self.out, "runs", quote(job, safe="=+, "))

    def result_file(self, job: str) -> Path:
        return Path(self.out, "jobs", quote(job, safe="=+, ") + ".json")


def _hardware(request: Request) -> str:
    eight_bits = not request.pretrains and uses_eight_bits()
    return describe(pick_device()) + " (the default encoder in 8 bits)" * eight_bits


def work_through(request: Request, jobs: Sequence[Job]) -> None:
    """Run the unfinished jobs. Any number of processes may do so at once; each job has a lock."""
    for wait in (False, True):  # first what is free, then what others hold, should they fail
        for number, job in enumerate(jobs, start=1):
            file = request.result_file(job.name)
            file.parent.mkdir(parents=True, exist_ok=True)
            try:
                lock = request.lock(f"job-{job.name}").acquire(timeout=-1 if wait else 0)
            except Timeout:
                continue
            with lock:
                if not file.exists():
                    notice(f"Job {number} of {len(jobs)}: {job.name}")
                    scores = [score._asdict() for score in job.run()]
                    content = {"hardware": _hardware(request), "scores": scores}
                    write_bytes(file, json_bytes(content, indent=None))


def collect(request: Request, jobs: Sequence[Job]) -> tuple[list[Score], list[str]]:
    """The finished jobs' scores, and the hardware that they ran on."""
    results = [read_json(request.result_file(job.name)) for job in jobs]
    scores = [Score(**score) for result in results for score in result["scores"]]
    return scores, sorted({result["hardware"] for result in results})
