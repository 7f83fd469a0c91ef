"""Results as text on standard output."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from dn2a._util.notices import is_first_process, printable
from dn2a.errors import counted

_MAX_ROWS, _MAX_COLUMNS = 40, 12


def say(line: str = "") -> None:
    if is_first_process():
        encoding = sys.stdout.encoding or "utf-8"
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding))


def as_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2))


def _table(
    header: Sequence[str], rows: Iterable[Sequence[str]], limit: int | None = _MAX_ROWS
) -> None:
    from rich.cells import cell_len

    rows = list(rows)
    lines = [header, *rows[:limit]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        cells = (
            " " * (w - cell_len(cell)) + cell for cell, w in zip(rest, widths[1:], strict=True)
        )
        say("  ".join([first + " " * (widths[0] - cell_len(first)), *cells]))
    if len(rows) >= len(lines):
        say(f"... and {len(rows) - len(lines) + 1:,} more; --json lists all")


def inspection(result: dict[str, Any]) -> None:
    domains, classes, table = result["domains"], result["classes"], result["table"]
    say(
        f"{result['images']:,} images, {result['labelled']:,} labelled; "
        f"domains: {len(domains):,}; classes: {len(classes):,}"
    )
    say()
    if 0 < len(domains) <= _MAX_COLUMNS:
        labels = [*classes, *[""] * (result["labelled"] < result["images"])]
        rows = [
            [c or "(unlabelled)", *(f"{table[d].get(c, 0):,}" for d in domains)] for c in labels
        ]
        _table(["", *domains], [["all classes", *(f"{n:,}" for n in domains.values())], *rows])
    else:
        sizes = ([d, f"{n:,}", f"{n - table[d].get('', 0):,}"] for d, n in domains.items())
        _table(["domain", "images", "labelled"], sizes)
    if set(result["splits"]) - {"train"}:
        say("Splits: " + ", ".join(f"{name} {n:,}" for name, n in result["splits"].items()))
    if result["intensity"]:
        say("Images of more than 8 bits span {:g} to {:g}.".format(*result["intensity"]))
    unreadable = zip(result["unreadable"], result["reasons"], strict=True)
    lists = {
        "Unreadable": [f"{path} ({reason})" for path, reason in unreadable],
        "The same file in different domains, splits or classes": [
            " = ".join(paths[:4]) for paths in result["duplicates"]
        ],
    }
    for title, lines in lists.items():
        if lines:
            say()
            _table([f"{title}: {len(lines):,}"], ([line] for line in lines))


def evaluation(result: dict[str, Any]) -> None:
    adapted = ", adapted to them" if result["adapted"] else ""
    say(f"Accuracy {result['accuracy']:.1f}% on {result['images']:,} images{adapted}")
    worst = result["worst_domain"]
    say(
        f"Mean over domains {result['mean_accuracy']:.1f}%, over classes "
        f"{result['balanced_accuracy']:.1f}%; worst domain: {worst}, "
        f"{result['domains'][worst]:.1f}%"
    )
    for title, key in (("domain", "domains"), ("class", "classes")):
        say()
        worst_first = sorted(result[key].items(), key=lambda item: item[1])
        _table([title, "accuracy"], ([name, f"{value:.1f}"] for name, value in worst_first))


def checkup(result: dict[str, Any]) -> None:
    labels = f", {result['labels']:,} of them labelled" * bool(result["labels"])
    say(
        f"About {result['accuracy']:.0f}% right on {counted(result['images'], 'image')}{labels} "
        f"(80% interval: {result['low']:.0f} to {result['high']:.0f}%)."
    )
    if known := result["accuracy_in_sources"]:
        say(f"In the domains that it knows, the model gets about {known:.0f}%.")
    sources, total = result["source_classes"], sum(result["source_classes"].values())
    rows = (
        [name, f"{count:,}", f"{count / result['images']:.0%}", f"{sources[name] / total:.0%}"]
        for name, count in sorted(result["classes"].items(), key=lambda item: -item[1])
    )
    say()
    _table(["predicted", "images", "here", "in the sources"], rows)
    say()
    say(result["advice"])
    if result["to_label"]:
        say(
            "dn2a label IMAGES --encoder MODEL --labels FILE.csv opens a page for that. Best first:"
        )
        for path in result["to_label"]:
            say(f"  {path}")


def matches(found: dict[str, list[dict[str, Any]]]) -> None:
    for domain, nearest in found.items():
        say(domain)
        for match in nearest:
            say(f"  {match['similarity']:.3f}  {match['path']}  {match['label']}".rstrip())


def numbers(measured: dict[str, Any], prefix: str = "") -> None:
    for name, value in measured.items():
        if isinstance(value, dict):
            numbers(value, f"{name}.")
        else:
            say(f"{prefix + name:40}{'not measurable' if value is None else round(value, 3)}")


def demo(result: dict[str, Any], out: str) -> None:
    say(
        f"Accuracy (%) on the unseen domain {result['target']!r}, from "
        f"{result['label_fraction']:.0%} of the source labels (seed {result['seed']}, 3 draws)"
    )
    names = {"simclr": "SimCLR", "dn2a": "DN2A"}
    rows = (
        [names[m], f"{a['knn']:.1f}", f"{a['linear']:.1f}"] for m, a in result["accuracy"].items()
    )
    _table(["", "kNN", "linear"], rows)
    say(f"The data, both runs and a model are in {out}.")
    say(f"Open {os.path.join(out, 'report.html')} to see what DN2A learned.")


def jobs(result: dict[str, Any]) -> None:
    rows = (
        [j["name"], f"{j['views']:,}", "done" if j["done"] else "to do"] for j in result["jobs"]
    )
    _table(["job", "views", ""], rows, limit=None)
    left = sum(job["views"] for job in result["jobs"] if not job["done"])
    say(f"{left:,} views to train: {left / 3.6e6:,.1f} hours at 1,000 views/s.")


def tables(results: dict[str, Any]) -> None:
    from dn2a.benchmark.tables import markdown

    for line in markdown(results).splitlines():
        say(line)
