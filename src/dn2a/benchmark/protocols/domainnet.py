"""Twenty classes of DomainNet, three domains against the other three: Table 2 of the paper."""

from collections.abc import Collection
from pathlib import Path

from dn2a.benchmark.datasets.layouts import (
    Copy,
    Key,
    as_dataset,
    index_images,
    read_lists,
    with_validation,
)
from dn2a.benchmark.jobs import Plan, Request
from dn2a.benchmark.probing import PROBE_NOTE, Task, comparison_jobs
from dn2a.data.table import Table
from dn2a.errors import DN2AError, some

CLASSES = (
    "The_Eiffel_Tower", "bee", "bird", "blueberry", "broccoli", "fish", "flower", "giraffe",
    "grass", "hamburger", "hexagon", "horse", "sun", "tiger", "toaster", "tornado", "train",
    "violin", "watermelon", "zigzag",
)  # fmt: skip
_TEST_SIZES = {
    "clipart": 1166,
    "infograph": 1559,
    "quickdraw": 3000,
    "painting": 1669,
    "real": 3239,
    "sketch": 1301,
}
DOMAINS = tuple(_TEST_SIZES)


def read_domainnet(root: Path, classes: Collection[str] | None = CLASSES) -> Copy:
    """The given classes, or all. The official train list is cut 9:1 unless `_val` lists exist."""
    images = index_images(root, DOMAINS)
    splits: dict[Key, str] = {}
    for split in ("train", "val", "test"):
        lists = read_lists(root, [f"{domain}_{split}.txt" for domain in DOMAINS])
        if lists is None and split != "val":
            raise DN2AError(f"{root} lacks the lists {DOMAINS[0]}_{split}.txt and the like")
        keys = (key for listed in (lists or {}).values() for key in listed)
        splits |= {key: split for key in keys if classes is None or key[1] in classes}
    data, notes = as_dataset(root, images, splits), []
    if missing := sorted(set(CLASSES) - set(data.classes)):
        raise DN2AError(f"{root} lacks the classes {some(missing)}")
    if "val" not in splits.values():
        data = with_validation(data)
        notes.append(
            "Split: no validation lists were found, so a seeded 9:1 cut of the train lists."
        )
    tested = [key[0] for key, split in splits.items() if split == "test" and key[1] in CLASSES]
    if odd := [
        f"{d} has {tested.count(d):,} of {n:,}"
        for d, n in _TEST_SIZES.items()
        if tested.count(d) != n
    ]:
        notes.append(f"Not all of DomainNet: {some(odd, 6)} test images.")
    return Copy(data, notes, is_official=not notes)


def tasks(request: Request, data: Table) -> list[Task]:
    chosen, found = request.chosen_targets(DOMAINS), []
    for half in (DOMAINS[:3], DOMAINS[3:]):
        tests = data[data.in_domains(set(half)) & (data.splits == "test")]
        if set(half) & set(chosen):  # one run serves all three, so all three are scored
            found.append(Task("+".join(half), data.sources(half), tests))
    return found


def plan(request: Request) -> Plan:
    copy = read_domainnet(Path(request.data))
    both = tasks(request, copy.data)
    official = copy.is_official and len(both) == 2
    return Plan(comparison_jobs(request, both), [*copy.notes, PROBE_NOTE], official, overall=True)
