"""`check` and `adapt` on any data sets, each domain left out in turn."""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from dn2a._util.arrays import Floats, Integers, Mask, random_rows
from dn2a._util.results import Summary
from dn2a.api.adapt import adapt_embedded
from dn2a.api.check import check_embedded
from dn2a.api.fit import fit_model
from dn2a.artifacts.model import Model
from dn2a.benchmark import folds
from dn2a.benchmark.baselines.confidence import average_confidence, thresholded_confidence
from dn2a.benchmark.folds import Fold
from dn2a.benchmark.jobs import Job, Plan, Request, Score
from dn2a.benchmark.new_domain_tables import Figures, summed_up
from dn2a.classify.adaptation import NewDomain, sample_of
from dn2a.classify.adapted import fewest_to_adapt_to
from dn2a.classify.advice import LABELS_A_CLASS, warning_for
from dn2a.classify.checking import Signs
from dn2a.classify.validation import calibration_error
from dn2a.classify.workspace import Workspace
from dn2a.data.table import codes, group_codes
from dn2a.errors import DN2AError
from dn2a.settings import Checked, FitSettings

_MOST_KNOWN = 500


class Options(Checked):
    labels: int = Field(default=10, ge=2)
    draws: int = Field(default=3, ge=1)
    alone: Literal["auto", "propagate"] = "auto"


class Trial(NamedTuple):
    """A model, the new domain's images, and source images whose labels it has not seen."""

    model: Model
    new: Workspace
    known: Workspace


def plan(request: Request) -> Plan:
    options, (encoder, settings) = request.options(Options), folds.fit_settings(request)
    if request.methods:
        raise DN2AError("new-domain has no methods to choose from; for another, set classifier")
    draws = options.draws * request.seeds
    cases = product(range(draws), folds.chosen_folds(request, encoder, settings))
    jobs = [
        Job(fold.job_name("new", options.labels, draw), partial(_run, fold, options, draw))
        for draw, fold in cases
    ]
    note = (
        f"Accuracy over images. Each model is fit's {settings.classifier} on {Path(encoder).name}, "
        f"with {options.labels} random labels a class; draws: {draws}. The known domains are "
        f"measured on up to {_MOST_KNOWN} source images that fit saw without their labels; ATC "
        f"gets those labels. Labels in the new domain number {LABELS_A_CLASS} for each class, and "
        "a model that learned them is scored on the other images. The rows of adapt "
        "use the new domain's images, and so are adaptation. Fit alone is "
        f"{options.alone} on those images and labels, without the sources."
    )
    return Plan(jobs, [note], summed_up=summed_up)


def _run(fold: Fold, options: Options, draw: int) -> list[Score]:
    trial = _trial(fold, options.labels, draw)
    model, new, _ = trial
    count = min(LABELS_A_CLASS * len(model.classes), len(new.table) // 2)
    rows = np.arange(len(new.table))
    picks = {
        "suggested labels": np.isin(rows, _unlabelled(new).suggest(count)),
        "random labels": np.isin(rows, random_rows(rows, count, draw)),
    }
    figures = _of_fit(trial) | _of_check(trial, picks) | _of_adapt(trial, picks)
    figures |= _with_half_the_classes(trial, draw)
    alone = fold.settings.model_copy(update={"classifier": options.alone, "seed": draw})
    figures["fit alone, suggested labels"] = _fitted_alone(fold, picks["suggested labels"], alone)
    return [
        Score(fold.name, name, fold.target, str(draw), value, len(rows))
        for name, value in figures.items()
    ]


def _trial(fold: Fold, labels: int, draw: int) -> Trial:
    named, everything, tests = folds.embedded(fold)
    sources = folds.with_drawn_labels(everything, labels, draw)
    model = fit_model(sources, named, fold.settings.model_copy(update={"seed": draw}))
    groups = group_codes(sources.table.groups)
    hidden = everything.table.labelled & ~np.isin(groups, groups[sources.table.labelled])
    if not hidden.any():
        raise DN2AError(f"{fold.name} has no more labels than are drawn; lower protocol.labels")
    known = everything[random_rows(np.flatnonzero(hidden), _MOST_KNOWN, draw)]
    return Trial(model, *(folds.as_embedded_by(model.encoder, own) for own in (tests, known)))


def _unlabelled(images: Workspace) -> Workspace:
    return folds.showing(images, np.zeros(len(images.table), bool))


def _truth(model: Model, images: Workspace) -> Integers:
    return codes(images.table.labels, model.classes)


def _accuracy(model: Model, images: Workspace) -> float:
    return 100 * float((model.classifier.predict(images.features) == _truth(model, images)).mean())


def _interval(name: str, estimate: Summary | Figures) -> Figures:
    ends = {f"{name}: {end}": estimate[end] for end in ("low", "high")}
    return {name: estimate["accuracy"]} | ends


def _of_fit(trial: Trial) -> Figures:
    model, new, known = trial
    figures, estimate = {}, model.info["estimate"]
    for where, images in (("known domains", known), ("new domain", new)):
        probabilities: Floats = model.classifier.probabilities(images.features)
        error = calibration_error(probabilities, _truth(model, images))
        figures[f"true, {where}"] = _accuracy(model, images)
        figures[f"calibration error, {where}"] = 100 * error
        figures[f"unknown, {where}"] = 100 * model.classifier.is_strange(images.features).mean()
    if "known" in estimate:
        figures["fit, known domains"] = estimate["known"]
    return figures | (_interval("fit", estimate) if "accuracy" in estimate else {})


def _of_check(trial: Trial, picks: dict[str, Mask]) -> Figures:
    model, new, known = trial
    classifier, checked = model.classifier, check_embedded(model, _unlabelled(new))
    here, there = (classifier.probabilities(own.features) for own in (new, known))
    warning = warning_for(classifier, new.features, model.accuracy_in_sources, model.classes)
    figures = _interval("check", checked) | {
        "average confidence": 100 * average_confidence(here),
        "ATC": 100 * thresholded_confidence(here, there, _accuracy(model, known) / 100),
        "flagged by check": 100.0 * (checked["action"] != "use"),
        "flagged by predict": 100.0 * (warning is not None),
    }
    for kind, rows in picks.items():
        figures |= _interval(f"check, {kind}", check_embedded(model, folds.showing(new, rows)))
    some = new[sample_of(np.full(len(new.table), -1))]
    signs = Signs.of(NewDomain(classifier, some.features, group_codes(some.table.groups)))
    return figures | {f"sign: {name}": 100 * share for name, share in signs._asdict().items()}


def _of_adapt(trial: Trial, picks: dict[str, Mask]) -> Figures:
    model, new, _ = trial
    figures = _after_adapting(model, new, np.zeros(len(new.table), bool), "no labels")
    for kind, rows in picks.items():
        figures |= _after_adapting(model, new, rows, kind)
    return figures


def _after_adapting(model: Model, new: Workspace, rows: Mask, kind: str) -> Figures:
    figures, shown = {f"true, {kind}": _accuracy(model, new[~rows])}, folds.showing(new, rows)
    if len(rows) < fewest_to_adapt_to(len(model.classes)):
        return figures
    adapted = adapt_embedded(model, shown)
    figures[f"adapt, {kind}"] = _accuracy(adapted, new[~rows])
    return figures | _interval(f"check after adapt, {kind}", check_embedded(adapted, shown[~rows]))


def _with_half_the_classes(trial: Trial, draw: int) -> Figures:
    model, new, _ = trial
    classes = np.array(new.table.classes, object)
    part = new[np.isin(new.table.labels, random_rows(classes, (len(classes) + 1) // 2, draw))]
    blind, kind = _unlabelled(part), "half the classes"
    figures = _after_adapting(model, part, blind.table.labelled, kind)
    return figures | _interval(f"check, {kind}", check_embedded(model, blind))


def _fitted_alone(fold: Fold, rows: Mask, settings: FitSettings) -> float:
    """`fit` on the new domain's images and those labels, with nothing from the sources."""
    named, _, tests = folds.embedded(fold)
    labels, rest = tests.table.labels, tests[~rows]
    if len(found := set(labels[rows])) < 2:
        return 100 * float((rest.table.labels == found.pop()).mean())
    model = fit_model(folds.showing(tests, rows), named, settings)
    return _accuracy(model, folds.as_embedded_by(model.encoder, rest))
