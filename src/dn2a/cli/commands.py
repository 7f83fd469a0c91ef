"""One function a verb."""

from typing import Annotated

from typer import Argument, Exit, Option, Typer

import dn2a
from dn2a.cli import options as o
from dn2a.cli import output

app = Typer(rich_markup_mode=None, add_completion=False, pretty_exceptions_enable=False)


def _version(asked: bool) -> None:
    if asked:
        print(f"dn2a {dn2a.__version__}")
        raise Exit


@app.callback()
def _root(
    _: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Image classifiers for unseen domains, from unlabelled images and a few labels."""


@app.command()
def demo(out: o.Out = "dn2a-demo", seed: o.Seed = None, epochs: o.Epochs = None) -> None:
    """Train DN2A and SimCLR on digits, in minutes and offline."""
    output.demo(dn2a.demo(out, seed=seed or 0, epochs=epochs), out)


@app.command()
def inspect(
    data: o.Data,
    json: o.Json = False,
    labels: o.Labels = None,
    layout: o.Layout = None,
    column: o.Columns = None,
) -> None:
    """Show the domains, classes, unreadable files and duplicates."""
    (output.as_json if json else output.inspection)(
        dn2a.inspect(o.read(data, layout, column, labels))
    )


@app.command()
def pretrain(
    data: o.Data,
    out: o.Out,
    recipe: o.Recipe = "adapt",
    method: o.Method = None,
    holdout: o.Holdout = None,
    epochs: o.Epochs = None,
    seed: o.Seed = None,
    devices: o.Devices = 1,
    settings: o.Set = None,
    layout: o.Layout = None,
    column: o.Columns = None,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Log to RUN/tensorboard.")] = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Train an encoder without labels; run it again to resume."""
    dn2a.pretrain(
        o.read(data, layout, column),
        out,
        recipe=recipe,
        method=method,
        holdout=holdout,
        epochs=epochs,
        seed=seed,
        devices=devices,
        settings=o.pairs(settings),
        tensorboard=tensorboard,
        overwrite=overwrite,
    )
    output.say(f"The run is in {out}.")


@app.command()
def fit(
    data: o.Data,
    out: o.Out,
    encoder: o.EncoderName = None,
    classifier: Annotated[
        str | None, Option(help="propagate (the default), linear, knn or finetune.")
    ] = None,
    labels: o.Labels = None,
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
    model = dn2a.fit(
        o.read(data, layout, column, labels),
        out,
        encoder=encoder,
        classifier=classifier,
        holdout=holdout,
        label_fraction=label_fraction,
        seed=seed,
        settings=o.pairs(settings),
        overwrite=overwrite,
    )
    output.fitted(model.info, out)


@app.command()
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
    tested = o.read(data, layout, column, labels)
    result = dn2a.evaluate(model, tested, domain=domain, split=split, adapt=adapt)
    (output.as_json if json else output.evaluation)(result)


@app.command()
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
    rows = dn2a.predict(
        model,
        images,
        out,
        unknown=unknown,
        adapt=adapt,
        devices=devices,
        columns=o.pairs(column),
        overwrite=overwrite,
    )
    output.say(f"Wrote {len(rows):,} rows to {out}.")


@app.command()
def embed(
    encoder: o.Encoder,
    images: o.Images,
    out: o.Out,
    devices: o.Devices = 1,
    settings: o.Set = None,
    column: o.Columns = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write each image's features to an .npz or .parquet file."""
    result = dn2a.embed(
        encoder,
        images,
        out,
        devices=devices,
        columns=o.pairs(column),
        settings=o.pairs(settings),
        overwrite=overwrite,
    )
    output.say(f"Wrote {len(result.paths):,} embeddings to {out}.")


@app.command()
def suggest(
    data: o.Data,
    count: Annotated[int, Option(help="How many images you will label.")],
    out: o.Out,
    encoder: o.EncoderName = None,
    labels: o.Labels = None,
    holdout: o.Holdout = None,
    seed: o.Seed = None,
    settings: o.Set = None,
    layout: o.Layout = None,
    column: o.Columns = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Pick the images most worth labelling."""
    paths = dn2a.suggest(
        o.read(data, layout, column, labels),
        count,
        out,
        encoder=encoder,
        holdout=holdout,
        seed=seed,
        settings=o.pairs(settings),
        overwrite=overwrite,
    )
    output.say(
        f"Wrote {len(paths):,} images to {out}, with a numbered contact sheet (.jpg) beside it."
    )
    output.say("Fill in its label column, and give it to fit with --labels.")


@app.command()
def search(
    encoder: o.Encoder,
    image: Annotated[str, Argument(help="The image to search for.")],
    data: o.Data,
    count: Annotated[int, Option(help="Images a domain.")] = 5,
    json: o.Json = False,
    layout: o.Layout = None,
    column: o.Columns = None,
) -> None:
    """List an image's nearest images in each domain."""
    found = dn2a.search(encoder, image, o.read(data, layout, column), count=count)
    (output.as_json if json else output.matches)(found)


@app.command()
def preview(
    data: o.Data,
    out: o.Out,
    recipe: o.Recipe = "adapt",
    method: o.Method = None,
    settings: o.Set = None,
    layout: o.Layout = None,
    column: o.Columns = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Draw your images under a recipe's augmentation, as PNG."""
    images, changes = o.read(data, layout, column), o.pairs(settings)
    dn2a.preview(images, out, recipe=recipe, method=method, settings=changes, overwrite=overwrite)
    output.say(f"Wrote {out}: each row is an image, then views of it.")
    output.say("To leave operations out: --set skip_operations=color,solarize")


@app.command()
def diagnose(
    encoder: o.Encoder,
    data: o.OtherData = None,
    images: Annotated[int | None, Option(help="The sample's size for connectivity.")] = None,
    json: o.Json = False,
    layout: o.Layout = None,
    column: o.Columns = None,
) -> None:
    """Measure connectivity and neighbour precision."""
    numbers = dn2a.diagnose(encoder, o.read(data, layout, column) if data else None, images=images)
    (output.as_json if json else output.numbers)(numbers)


@app.command()
def report(
    encoder: o.Encoder,
    out: o.Out,
    data: o.OtherData = None,
    figures: Annotated[str | None, Option(metavar="DIR", help="Also save each chart.")] = None,
    figure_format: Annotated[str, Option(help="png or pdf.")] = "png",
    layout: o.Layout = None,
    column: o.Columns = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write an HTML page on what was learned."""
    dn2a.report(
        encoder,
        out,
        data=o.read(data, layout, column) if data else None,
        figures=figures,
        figure_format=figure_format,
        overwrite=overwrite,
    )
    output.say(f"Wrote {out}.")


@app.command()
def export(model: o.Model, out: o.Out, overwrite: o.Overwrite = False) -> None:
    """Write a model as ONNX, with its preprocessing and classes."""
    output.say(f"Wrote {dn2a.export(model, out, overwrite=overwrite)}.")


@app.command()
def download(name: Annotated[str, Argument(help="pacs or domainnet.")], out: o.Out) -> None:
    """Fetch a benchmark's data set; run it again to resume."""
    output.say(f"The data is in {dn2a.download(name, out)}.")


@app.command()
def benchmark(
    name: Annotated[
        str,
        Argument(
            help="pacs, domainnet, domainnet-category-shift, open-set, few-shot, ablation "
            "or few-labels."
        ),
    ],
    data: Annotated[str, Option(metavar="DIR", help="The data set's folder.")],
    out: o.Out,
    recipe: o.Recipe = "adapt",
    method: Annotated[o.Many, Option(help="A method or row to run; repeatable.")] = None,
    target: Annotated[o.Many, Option(help="A target domain; repeatable; all by default.")] = None,
    seeds: Annotated[int, Option(help="Training seeds.")] = 1,
    epochs: o.Epochs = None,
    settings: o.Set = None,
    devices: o.Devices = 1,
    list_jobs: Annotated[bool, Option("--list", help="List the jobs and their cost.")] = False,
    json: o.Json = False,
) -> None:
    """Reproduce a table of the paper; run it again to resume."""
    results = dn2a.benchmark(
        name,
        data,
        out,
        recipe=recipe,
        method=method,
        target=target,
        seeds=seeds,
        epochs=epochs,
        settings=o.pairs(settings),
        devices=devices,
        list_jobs=list_jobs,
    )
    (output.as_json if json else output.jobs if list_jobs else output.tables)(results)
