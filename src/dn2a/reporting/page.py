"""Gathering the report's parts, and filling in its template."""

from collections import Counter
from typing import Any

import jinja2
import numpy as np
import torch
from torch import Tensor

from dn2a import __version__, diagnostics
from dn2a.data.table import counts
from dn2a.reporting import charts, findings, galleries
from dn2a.reporting.charts import Chart
from dn2a.reporting.sample import Sample

_MAPPED, _SHOWN, _GRID = 800, 12, 12


def build(sample: Sample, numbers: dict[str, Any]) -> tuple[str, list[Chart]]:
    """The page, and the charts on it."""
    model, source, names = sample.model, sample.is_source, sample.classes
    parts: dict[str, Any] = {"uncertain": [], "confusion": None}
    beliefs, held_out = sample.labels, None
    if model:
        probabilities = model.classifier.probabilities(sample.workspace.features)
        confidence, guesses = torch.from_numpy(probabilities).max(dim=1)
        beliefs = sample.labels.where(sample.labels >= 0, guesses)
        rows = confidence.argsort()[:_SHOWN]
        captions = [f"{names[guesses[row]]}, {confidence[row]:.0%}" for row in rows]
        parts["uncertain"] = galleries.tiles(sample, rows, captions)
        tested = (sample.labels >= 0) & sample.is_unseen & ~source
        if tested.any():
            held_out = float((guesses == sample.labels)[tested].float().mean()), int(tested.sum())
        judged = tested if held_out else sample.labels >= 0
        if judged.any():
            parts["confusion"] = _confusion(sample.labels[judged], guesses[judged], names)

    own = source.nonzero()[:, 0]
    doubts = diagnostics.contradicted(
        sample.features[own], sample.domains[own], sample.labels[own], beliefs[own]
    )
    rows = own[[row for row, _, _ in doubts[:_SHOWN]]]
    captions = [
        f"labelled {names[sample.labels[own[row]]]}, among {names[other]}"
        for row, other, _ in doubts[:_SHOWN]
    ]
    curves, maps = charts.curves(sample.run.metrics) if sample.run else [], _maps(sample)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dn2a.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["png"] = lambda chart: galleries.data_url(chart.for_page(), "png")
    html = environment.get_template("page.html").render(
        sample=sample,
        version=__version__,
        numbers=numbers,
        findings={
            "In a new domain": findings.outlook(sample, numbers, held_out),
            "Features": findings.grouping(numbers),
            "Next": findings.next_step(sample, numbers, len(doubts)),
        },
        table=_table(sample),
        curves=curves,
        maps=maps,
        held_out=held_out,
        doubts=galleries.tiles(sample, rows, captions),
        doubt_count=len(doubts),
        nearest=galleries.nearest(sample),
        attention=galleries.attention(sample),
        views=galleries.views(sample),
        **parts,
    )
    return html, [*curves, *maps, *([parts["confusion"]["chart"]] if parts["confusion"] else [])]


def _table(sample: Sample) -> dict[str, Any]:
    data = sample.everything
    return {
        "domains": counts(data.domains),
        "classes": counts(data.labels),
        "labelled": Counter(data.domains[data.labelled]),
        "cells": Counter(zip(data.domains, data.labels, strict=True)),
    }


def _confusion(truth: Tensor, guesses: Tensor, names: list[str]) -> dict[str, Any]:
    matrix = np.zeros((len(names), len(names)), dtype=np.int64)
    np.add.at(matrix, (truth.numpy(), guesses.numpy()), 1)
    shares = matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    mistakes = torch.stack([truth, guesses], dim=1)[truth != guesses].tolist()
    pairs = Counter((names[actual], names[guess]) for actual, guess in mistakes)
    return {
        "counts": matrix if len(names) <= _GRID else None,
        "shares": shares,
        "chart": charts.heat_map(shares),
        "commonest": pairs.most_common(_GRID),
    }


def _maps(sample: Sample) -> list[Chart]:
    """t-SNE by class and by domain: at a run's saved epochs, or else of the present features."""
    stages = []
    if sample.run:
        images = sample.run.read_images()
        places = {digest: row for row, digest in enumerate(images.digests.tolist())}
        for epoch, saved in sample.run.snapshots().items():
            shown = images.data[[places[digest] for digest in saved["digests"].tolist()]]
            stages.append((f"epoch {epoch}", saved["features"], shown))
    else:
        rows = np.random.default_rng(0).permutation(len(sample.data))[:_MAPPED]
        stages.append(("features", sample.features[rows], sample.data[rows]))

    maps = []
    for stage, features, shown in stages:
        points, name = diagnostics.tsne(features), f"tsne-{stage.replace(' ', '-')}"
        for kind, groups in (("class", shown.labels), ("domain", shown.domains)):
            if any(groups):
                title = f"{stage.capitalize()}, by {kind}"
                maps.append(charts.scatter(f"{name}-{kind}", title, points, list(groups)))
    return sorted(maps, key=lambda chart: chart.kind)
