"""Gathering the report's parts, and filling in its template."""

from collections import Counter
from typing import Any

import jinja2
import numpy as np
import torch

from dn2a import __version__, diagnostics
from dn2a.artifacts.model import Model
from dn2a.data.table import counts
from dn2a.reporting import answers, charts, findings, galleries
from dn2a.reporting.answers import Answers
from dn2a.reporting.charts import Chart
from dn2a.reporting.sample import Sample

_MAPPED, _SHOWN, _GRID = 800, 12, 12


def build(sample: Sample, numbers: dict[str, Any]) -> tuple[str, list[Chart]]:
    """The page, and the charts on it."""
    doubts, likelier = sample.suspects()
    captions = [
        f"labelled {sample.data.labels[row]}, looks like {name}"
        for row, name in zip(doubts[:_SHOWN], likelier, strict=False)
    ]
    parts: dict[str, Any] = {"verdict": None, "uncertain": [], "confusion": None}
    if sample.model:
        parts |= _about_model(sample, sample.model, len(doubts))
    else:
        parts["outlook"] = findings.outlook_without_model(numbers)
        parts["steps"] = findings.steps_for_encoder(sample, numbers)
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
        grouping=findings.grouping(numbers),
        table=_table(sample),
        curves=curves,
        maps=maps,
        doubts=galleries.tiles(sample, torch.tensor(doubts[:_SHOWN]), captions),
        doubt_count=len(doubts),
        nearest=galleries.nearest(sample),
        attention=galleries.attention(sample),
        views=galleries.views(sample),
        **parts,
    )
    return html, [*curves, *maps, *([parts["confusion"]["chart"]] if parts["confusion"] else [])]


def _about_model(sample: Sample, model: Model, doubts: int) -> dict[str, Any]:
    probabilities, names = model.classifier.probabilities(sample.workspace.features), sample.classes
    confidence, guesses = probabilities.max(axis=1), probabilities.argmax(axis=1)
    new, sources = answers.in_new_domain(sample, guesses), answers.in_sources(sample, guesses)
    rows, judged = confidence.argsort()[:_SHOWN], new or sources
    captions = [f"{names[guesses[row]]}, {confidence[row]:.0%}" for row in rows]
    verdict, outlook = findings.trust(model, new)
    return {
        "verdict": verdict,
        "outlook": outlook,
        "failures": findings.failures(judged, names),
        "steps": findings.steps_for_model(model, sources, doubts),
        "uncertain": galleries.tiles(sample, torch.tensor(rows), captions),
        "confusion": judged and _confusion(sample, judged),
    }


def _table(sample: Sample) -> dict[str, Any]:
    data = sample.everything
    return {
        "domains": counts(data.domains),
        "classes": counts(data.labels),
        "labelled": Counter(data.domains[data.labelled]),
        "cells": Counter(zip(data.domains, data.labels, strict=True)),
    }


def _confusion(sample: Sample, judged: Answers) -> dict[str, Any]:
    names, places = sample.classes, judged.examples(_SHOWN)
    matrix = judged.matrix(len(names))
    shares = matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    captions = [f"{names[judged.truth[p]]}, taken for {names[judged.guesses[p]]}" for p in places]
    return {
        "images": len(judged.rows),
        "where": judged.where,
        "examples": galleries.tiles(sample, torch.tensor(judged.rows[places]), captions),
        "counts": matrix if len(names) <= _GRID else None,
        "shares": shares,
        "chart": charts.heat_map(shares),
        "commonest": [((names[a], names[b]), n) for (a, b), n in judged.mistakes()[:_GRID]],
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
