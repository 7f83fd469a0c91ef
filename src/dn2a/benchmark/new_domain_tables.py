"""From the figures of each trial of `new-domain` to its tables, with a column a data set."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from dn2a.benchmark.jobs import Score
from dn2a.classify.checking import Calibration, Signs

Figures = dict[str, float]
Trials = dict[tuple[str, str, str], Figures]  # by data set, domain and draw

_HELD_OUT = "check, calibrated on the other data sets"
_TRUTH = "true, new domain"
_CASES = ("no labels", "half the classes", "suggested labels", "random labels")
_ESTIMATES = {
    "check": _TRUTH,
    _HELD_OUT: _TRUTH,
    "average confidence": _TRUTH,
    "ATC": _TRUTH,
    "fit": _TRUTH,
    "check, suggested labels": _TRUTH,
    "check, random labels": _TRUTH,
    "check, half the classes": "true, half the classes",
    "fit, known domains": "true, known domains",
    **{f"check after adapt, {case}": f"adapt, {case}" for case in _CASES},
}
_REMEDIES = {f"adapt, {case}": f"true, {case}" for case in _CASES} | {
    "fit alone, suggested labels": "true, suggested labels",
}
_LARGE_FALL, _SMALL_FALL = 25, 10
_COVERAGE = 0.8


def summed_up(scores: list[Score]) -> list[Score]:
    trials: Trials = {}
    for score in scores:
        trials.setdefault((score.measure, score.target, score.repeat), {})[score.row] = score.value
    rows = _HELD_OUT, f"{_HELD_OUT}: low", f"{_HELD_OUT}: high"
    for name in {key[0] for key in trials}:
        if others := [own for key, own in trials.items() if key[0] != name]:
            calibration = calibrated(others)
            for figures in (own for key, own in trials.items() if key[0] == name):
                figures.update(zip(rows, _estimate(figures, calibration), strict=True))
    cells: dict[tuple[str, str], list[Figures]] = {}
    for (name, _, draw), figures in trials.items():
        cells.setdefault((name, draw), []).append(figures)
    tables = [
        Score(table, row, name, draw, float(value), len(own))
        for (name, draw), own in cells.items()
        for table, row, value in _cell(own)
    ]
    return [*tables, *_flags(list(trials.values()))]


def _estimate(figures: Figures, calibration: Calibration) -> list[float]:
    signs = Signs(*(figures[f"sign: {name}"] / 100 for name in Signs._fields))
    return [100 * share for share in signs.estimate(calibration)]


def calibrated(trials: list[Figures]) -> Calibration:
    """The slack that comes nearest to the truth, and the least reach that covers it enough."""
    truth = np.array([own[_TRUTH] for own in trials])

    def estimates(slack: float, reach: float) -> list[np.ndarray]:
        return list(np.array([_estimate(own, Calibration(slack, reach)) for own in trials]).T)

    slack = min(np.arange(1, 2, 0.05), key=lambda s: np.abs(estimates(s, 0)[0] - truth).mean())
    for reach in np.arange(0, 1, 0.005):
        _, low, high = estimates(slack, reach)
        if ((low <= truth) & (truth <= high)).mean() >= _COVERAGE:
            break
    return Calibration(float(slack), float(reach))


def _cell(domains: list[Figures]) -> Iterator[tuple[str, str, float]]:
    """Tables, rows and values for one draw of one data set."""

    def column(name: str, needed: str) -> np.ndarray:
        return np.array([own[name] for own in domains if needed in own])

    for row, truth in _ESTIMATES.items():
        if len(true := column(truth, row)):
            yield "Distance from the true accuracy", row, np.abs(column(row, row) - true).mean()
        if len(low := column(f"{row}: low", f"{row}: low")):
            high = column(f"{row}: high", row)
            yield "The interval holds the truth", row, 100 * ((low <= true) & (true <= high)).mean()
            yield "Width of the interval", row, (high - low).mean()
    for row in ("true, known domains", _TRUTH):
        yield "Accuracy", row, column(row, row).mean()
    for row, truth in _REMEDIES.items():
        if len(before := column(truth, row)):
            gains = column(row, row) - before
            yield "Accuracy", row, (before + gains).mean()
            yield "Errors removed", row, 100 * gains.sum() / max((100 - before).sum(), 1e-9)
            yield "Change in the domain that gains least", row, gains.min()
    for what, where in product(("calibration error", "unknown"), ("known domains", "new domain")):
        yield "Confidence", f"{what}, {where}", column(f"{what}, {where}", _TRUTH).mean()


def _flags(trials: list[Figures]) -> Iterator[Score]:
    kinds: dict[str, Callable[[float], bool]] = {
        f"falls by {_LARGE_FALL} or more": lambda fall: fall >= _LARGE_FALL,
        f"falls by less than {_SMALL_FALL}": lambda fall: fall < _SMALL_FALL,
    }
    for (kind, applies), verb in product(kinds.items(), ("check", "predict")):
        own = [t for t in trials if applies(t["true, known domains"] - t[_TRUTH])]
        if own:
            share = float(np.mean([figures[f"flagged by {verb}"] for figures in own]))
            row = f"by {verb}, where accuracy {kind} ({len(own)} trials)"
            yield Score("Flagged", row, "all data sets", "all", share, len(own))
