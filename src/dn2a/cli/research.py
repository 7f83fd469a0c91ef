"""The commands for the paper's side: pretraining, its diagnostics and its tables."""

from typing import Annotated

from typer import Argument, Option

import dn2a
from dn2a.cli import options as o
from dn2a.cli import output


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
    dn2a.pretrain(**o.for_python(locals()))
    output.say(f"The run is in {out}.")


def diagnose(
    encoder: o.Encoder,
    data: o.OtherData = None,
    images: Annotated[int | None, Option(help="The sample's size for connectivity.")] = None,
    json: o.Json = False,
    layout: o.Layout = None,
    column: o.Columns = None,
) -> None:
    """Measure connectivity and neighbour precision."""
    (output.as_json if json else output.numbers)(dn2a.diagnose(**o.for_python(locals())))


def benchmark(
    name: Annotated[
        str,
        Argument(
            help="real-domains, new-domain, picks, few-labels, pacs, domainnet, "
            "domainnet-category-shift, "
            "open-set, few-shot or ablation."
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
    """Measure on data sets, beside peers; run it again to resume."""
    results = dn2a.benchmark(**o.for_python(locals()))
    (output.as_json if json else output.jobs if list_jobs else output.tables)(results)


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
    dn2a.preview(**o.for_python(locals()))
    output.say(f"Wrote {out}: each row is an image, then views of it.")
    output.say("To leave operations out: --set skip_operations=color,solarize")


def download(name: Annotated[str, Argument(help="pacs or domainnet.")], out: o.Out) -> None:
    """Fetch a benchmark's data set; run it again to resume."""
    output.say(f"The data is in {dn2a.download(name, out)}.")


def demo(
    out: o.Out = "dn2a-demo",
    seed: o.Seed = None,
    epochs: o.Epochs = None,
    holdout: Annotated[
        str, Option(help="The unseen domain: handwritten, neon, on_photos or printed.")
    ] = "handwritten",
) -> None:
    """Train DN2A and SimCLR on digits, in minutes and offline."""
    output.demo(dn2a.demo(out, seed=seed or 0, epochs=epochs, holdout=holdout), out)


COMMANDS = (pretrain, diagnose, benchmark, preview, download, demo)
