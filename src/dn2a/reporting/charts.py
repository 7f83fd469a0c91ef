"""The report's charts. On the page their legends are HTML, so that any script is shown."""

import io
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

_COLOURS = (
    "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7",
    "#56b4e9", "#6a3d9a", "#8c510a", "#b2b200", "#222222",
)  # fmt: skip
_REST = "#c4c4c4"

_CURVES = {
    "Loss": {
        "loss": "total",
        "simclr_loss": "SimCLR",
        "cross_loss": "cross-domain",
        "cycle_loss": "cycle",
        "graph_loss": "graph",
    },
    "Neighbour precision": {
        "in_domain_precision": "in-domain",
        "plain_precision": "plain cross-domain",
        "neighbor_precision": "double lock",
    },
    "Connectivity in the batch": {"same_class": "same class", "same_domain": "same domain"},
    "Rows with a neighbour": {"neighbor_share": "share"},
    "Source kNN accuracy": {"source_knn": "percent"},
}


@dataclass
class Chart:
    name: str
    title: str
    figure: Figure
    legend: dict[str, str]

    @property
    def kind(self) -> str:
        return self.name.rpartition("-")[2]

    def _saved(self, kind: str, dpi: int) -> bytes:
        file = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # glyphs that the font lacks
            self.figure.savefig(file, format=kind, dpi=dpi, bbox_inches="tight")
        return file.getvalue()

    def for_page(self) -> bytes:
        return self._saved("png", 130)

    def for_paper(self, kind: str) -> bytes:
        handles = [Line2D([], [], color=c, marker="o", linestyle="") for c in self.legend.values()]
        names = [f" {name}".encode(errors="replace").decode() for name in self.legend]
        legend = self.figure.legend(handles, names, loc="center left", bbox_to_anchor=(0.92, 0.5))
        for text in legend.get_texts():
            text.set_parse_math(False)
        content = self._saved(kind, 300)
        legend.remove()
        return content


def _axes(height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(3.8, height))
    return figure, figure.add_subplot()


def curves(metrics: list[dict[str, float]]) -> list[Chart]:
    charts = []
    for title, series in _CURVES.items():
        (figure, axes), legend = _axes(2.4), {}
        for (key, name), colour in zip(series.items(), _COLOURS, strict=False):
            if points := [(line["epoch"], line[key]) for line in metrics if key in line]:
                axes.plot(*np.array(points).T, color=colour, marker="." * (len(points) < 15))
                legend[name] = colour
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, nbins=6))
        axes.spines[["top", "right"]].set_visible(False)
        if legend:
            charts.append(Chart(title.lower().replace(" ", "-"), title, figure, legend))
    return charts


def scatter(name: str, title: str, points: NDArray[np.float32], groups: Sequence[str]) -> Chart:
    """The ten largest groups get a colour each; the rest, and blanks, are grey."""
    sizes = Counter(group for group in groups if group)
    largest = sorted(sorted(sizes), key=lambda group: -sizes[group])[: len(_COLOURS)]
    legend = dict(zip(sorted(largest), _COLOURS, strict=False))
    colours = np.array([legend.get(group, _REST) for group in groups])
    order = np.argsort(colours != _REST, kind="stable")
    figure, axes = _axes(3.4)
    axes.scatter(points[order, 0], points[order, 1], c=colours[order], s=9, linewidths=0)
    axes.set_axis_off()
    if (colours == _REST).any():
        more = len(sizes) - len(legend)
        legend[f"({more:,} more)" if more else "(unlabelled)"] = _REST
    return Chart(name, title, figure, legend)


def heat_map(shares: NDArray[np.float64]) -> Chart:
    figure, axes = _axes(3.6)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted class, by number", ylabel="true class, by number")
    return Chart("confusion", "Confusion matrix", figure, {})
