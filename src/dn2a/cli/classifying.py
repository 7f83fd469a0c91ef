"""The commands that lead from images to a classifier and its answers."""

from typing import Annotated

from typer import Option

import dn2a
from dn2a.cli import options as o
from dn2a.cli import output


def suggest(
    data: o.Data,
    count: Annotated[int, Option(help="How many images you will label.")],
    out: o.Out,
    encoder: o.EncoderName = None,
    labels: o.Labels = None,
    domain: Annotated[o.Many, Option(metavar="NAME", help="Pick only here; repeatable.")] = None,
    holdout: o.Holdout = None,
    seed: o.Seed = None,
    settings: o.Set = None,
    layout: o.Layout = None,
    column: o.Columns = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Pick the images most worth labelling."""
    paths = dn2a.suggest(**o.for_python(locals()))
    output.say(
        f"Wrote {len(paths):,} images to {out}, with a numbered contact sheet (.jpg) beside it."
    )
    output.say("Fill in its label column, and give it to fit with --labels.")


def fit(
    data: o.Data,
    out: o.Out,
    encoder: o.EncoderName = None,
    classifier: Annotated[
        str | None, Option(help="auto (the default), propagate, linear, knn or finetune.")
    ] = None,
    labels: o.Labels = None,
    keep_class: Annotated[
        o.Many, Option(metavar="NAME", help="A label that looks like a slip is meant; repeatable.")
    ] = None,
    holdout: o.Holdout = None,
    label_fraction: Annotated[
        float | None, Option(help="Use only this share of the labels, such as 0.05.")
    ] = None,
    seed: o.Seed = None,
    settings: o.Set = None,
    layout: o.Layout = None,
    column: o.Columns = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Fit a classifier from a few labels."""
    model = dn2a.fit(**o.for_python(locals()))
    for line in (*model.summary(), f"The model is in {out}."):
        output.say(line)


def check(
    model: o.Model,
    images: o.Images,
    labels: o.Labels = None,
    json: o.Json = False,
    column: o.Columns = None,
) -> None:
    """Estimate a model's accuracy on a new domain's images, and say what to do."""
    (output.as_json if json else output.checkup)(dn2a.check(**o.for_python(locals())))


def adapt(
    model: o.Model,
    images: o.Images,
    out: o.Out,
    labels: o.Labels = None,
    column: o.Columns = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Make a model for a new domain, from its images and any labels."""
    adapted = dn2a.adapt(**o.for_python(locals()))
    for line in (*adapted.summary(), f"The new model is in {out}."):
        output.say(line)


def predict(
    model: o.Model,
    images: o.Images,
    out: o.Out,
    unknown: Annotated[bool, Option("--unknown", help="Say so when no class fits.")] = False,
    adapt: o.Adapt = False,
    devices: o.Devices = 1,
    column: o.Columns = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write each image's class and confidence to a CSV file."""
    rows = dn2a.predict(**o.for_python(locals()))
    output.say(f"Wrote {len(rows):,} rows to {out}.")


def evaluate(
    model: o.Model,
    data: o.Data,
    domain: Annotated[o.Many, Option(metavar="NAME", help="Test on this one; repeatable.")] = None,
    split: Annotated[str | None, Option(help="train, val, test or all.")] = None,
    adapt: o.Adapt = False,
    json: o.Json = False,
    labels: o.Labels = None,
    layout: o.Layout = None,
    column: o.Columns = None,
) -> None:
    """Measure a model's accuracy on labelled images."""
    (output.as_json if json else output.evaluation)(dn2a.evaluate(**o.for_python(locals())))


COMMANDS = (fit, check, adapt, predict, suggest, evaluate)
