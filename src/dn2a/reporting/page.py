"""Gathering the report's parts, and filling in its template."""

from collections import Counter
from typing import Any

import jinja2
import numpy as np
import torch
from torch import Tensor

from dn2a import __version__, diagnostics
from dn2a.data.dataset import counts
from dn2a.reporting import charts, findings, galleries
from dn2a.reporting.charts import Chart
from dn2a.subject import Subject

_MAPPED, _SHOWN, _GRID = 800, 12, 12


def build(subject: Subject, numbers: dict[str, Any]) -> tuple[str, list[Chart]]:
    """The page, and the charts on it."""
    model, source, names = subject.model, subject.is_source, subject.classes
    parts: dict[str, Any] = {"uncertain": [], "confusion": None}
    beliefs, held_out = subject.labels, None
    if model:
        confidence, guesses = model.head.logits(subject.features).softmax(dim=1).max(dim=1)
        beliefs = subject.labels.where(subject.labels >= 0, guesses)
        rows = confidence.argsort()[:_SHOWN]
        captions = [f"{names[guesses[row]]}, {confidence[row]:.0%}" for row in rows]
        parts["uncertain"] = galleries.tiles(subject, rows, captions)
        tested = (subject.labels >= 0) & subject.is_unseen & ~source
        if tested.any():
            held_out = float((guesses == subject.labels)[tested].float().mean()), int(tested.sum())
        judged = tested if held_out else subject.labels >= 0
        if judged.any():
            parts["confusion"] = _confusion(subject.labels[judged], guesses[judged], names)

    own = source.nonzero()[:, 0]
    doubts = diagnostics.contradicted(
        subject.features[own], subject.domains[own], subject.labels[own], beliefs[own]
    )
    rows = own[[row for row, _, _ in doubts[:_SHOWN]]]
    captions = [
        f"labelled {names[subject.labels[own[row]]]}, among {names[other]}"
        for row, other, _ in doubts[:_SHOWN]
    ]
    curves, maps = charts.curves(subject.run.metrics) if subject.run else [], _maps(subject)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dn2a.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["png"] = lambda chart: galleries.data_url(chart.for_page(), "png")
    html = environment.get_template("page.html").render(
        subject=subject,
        version=__version__,
        numbers=numbers,
        findings={
            "In a new domain": findings.outlook(subject, numbers, held_out),
            "Features": findings.grouping(numbers),
            "Next": findings.next_step(subject, numbers, len(doubts)),
        },
        table=_table(subject),
        curves=curves,
        maps=maps,
        held_out=held_out,
        doubts=galleries.tiles(subject, rows, captions),
        doubt_count=len(doubts),
        nearest=galleries.nearest(subject),
        attention=galleries.attention(subject),
        views=galleries.views(subject),
        **parts,
    )
    return html, [*curves, *maps, *([parts["confusion"]["chart"]] if parts["confusion"] else [])]


def _table(subject: Subject) -> dict[str, Any]:
    data = subject.everything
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
    pairs = Counter(
        (names[t], names[g])
        for t, g in zip(truth.tolist(), guesses.tolist(), strict=True)
        if t != g
    )
    return {
        "counts": matrix if len(names) <= _GRID else None,
        "shares": shares,
        "chart": charts.heat_map(shares),
        "commonest": pairs.most_common(_GRID),
    }


def _maps(subject: Subject) -> list[Chart]:
    """t-SNE by class and by domain: at a run's saved epochs, or else of the present features."""
    stages = []
    if subject.run:
        images = subject.run.read_images()
        places = {digest: row for row, digest in enumerate(images.digests.tolist())}
        for epoch, saved in subject.run.snapshots().items():
            shown = images.data[[places[digest] for digest in saved["digests"].tolist()]]
            stages.append((f"epoch {epoch}", saved["features"], shown))
    else:
        rows = torch.randperm(len(subject.data), generator=torch.Generator().manual_seed(0))[
            :_MAPPED
        ]
        stages.append(("features", subject.features[rows], subject.data[rows.numpy()]))

    by_class, by_domain = [], []
    for stage, features, shown in stages:
        points, name = diagnostics.tsne(features), f"tsne-{stage.replace(' ', '-')}"
        title = stage.capitalize()
        if shown.labelled.any():
            by_class.append(
                charts.scatter(f"{name}-class", f"{title}, by class", points, list(shown.labels))
            )
        by_domain.append(
            charts.scatter(f"{name}-domain", f"{title}, by domain", points, list(shown.domains))
        )
    return by_class + by_domain
