"""Scores to tables, in Markdown and LaTeX."""

import re
import tomllib
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

from dn2a.benchmark.jobs import Score

Table = list[list[str]]
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"±": r"$\pm$", "²": "$^2$", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}"}


def summarise(scores: Sequence[Score], overall: bool) -> dict[str, Any]:
    """By measure, row and column: the mean over repeats, their standard deviation, their number."""
    nested: dict[str, dict[str, dict[str, list[Score]]]] = {}
    for score in scores:
        rows = nested.setdefault(score.measure, {})
        rows.setdefault(score.row, {}).setdefault(score.repeat, []).append(score)

    def columns(repeats: dict[str, list[Score]]) -> dict[str, Any]:
        values: dict[str, list[float]] = {}
        for own in repeats.values():
            cells = {score.target: score.value for score in own}
            cells["Avg."] = float(np.mean([score.value for score in own]))
            if overall:
                weights = [score.images for score in own]
                cells["Overall"] = float(np.average([s.value for s in own], weights=weights))
            for column, value in cells.items():
                values.setdefault(column, []).append(value)
        return {
            column: {
                "mean": round(float(np.mean(own)), 2),
                "std": round(float(np.std(own, ddof=1)), 2) if len(own) > 1 else None,
                "repeats": len(own),
            }
            for column, own in values.items()
        }

    return {
        m: {row: columns(repeats) for row, repeats in rows.items()} for m, rows in nested.items()
    }


def published(benchmark: str) -> dict[str, dict[str, float]]:
    text = resources.files("dn2a.benchmark").joinpath("published.toml").read_text(encoding="utf-8")
    return tomllib.loads(text).get(benchmark, {})


def _tables(results: dict[str, Any]) -> dict[str, Table]:
    def text(cell: dict[str, Any] | None) -> str:
        spread = f" ± {cell['std']:.1f}" if cell and cell["std"] is not None else ""
        return f"{cell['mean']:.1f}{spread}" if cell else ""

    mark = "published" if results["comparable"] else "published, not comparable"
    tables = {}
    for measure, rows in results["summary"].items():
        columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
        table = [["", *columns]]
        table += [[row, *(text(cells.get(c)) for c in columns)] for row, cells in rows.items()]
        for row, mean in results["published"].get(measure, {}).items():
            table.append([f"{row} [{mark}]", *(f"{mean:.1f}" * (c == "Avg.") for c in columns)])
        tables[measure] = table
    return tables


def markdown(results: dict[str, Any]) -> str:
    parts = [f"# {results['benchmark']}", "\n".join(f"- {note}" for note in results["notes"])]
    for measure, table in _tables(results).items():
        widths = [max(3, *map(len, column)) for column in zip(*table, strict=True)]
        table.insert(1, ["-" * width for width in widths])
        lines = ("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in table)
        parts += [f"## {measure}", "\n".join(lines)]
    return "\n\n".join(parts) + "\n"


def latex(results: dict[str, Any]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\~^±²<>|\[&%$#_{}]", lambda m: _LATEX.get(m[0], f"\\{m[0]}"), text)

    lines = ["% " + " ".join(note.split()) for note in results["notes"]]
    for measure, (header, *rows) in _tables(results).items():
        body = [" & ".join(map(escaped, row)) + r" \\" for row in (header, *rows)]
        lines += ["", r"\begin{table}", r"\centering", rf"\caption{{{escaped(measure)}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"]
        lines += [r"\hline", body[0], r"\hline"]
        lines += [*body[1:], r"\hline", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"
