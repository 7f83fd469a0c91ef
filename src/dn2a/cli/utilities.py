"""The commands that look at data and models, or hand them to other programs."""

from typing import Annotated

from typer import Argument, Option

import dn2a
from dn2a.cli import options as o
from dn2a.cli import output


def inspect(
    data: o.Data,
    json: o.Json = False,
    labels: o.Labels = None,
    layout: o.Layout = None,
    column: o.Columns = None,
) -> None:
    """Show the domains, classes, unreadable files and duplicates."""
    (output.as_json if json else output.inspection)(dn2a.inspect(**o.for_python(locals())))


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
    dn2a.report(**o.for_python(locals()))
    output.say(f"Wrote {out}.")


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
    (output.as_json if json else output.matches)(dn2a.search(**o.for_python(locals())))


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
    result = dn2a.embed(**o.for_python(locals()))
    output.say(f"Wrote {len(result.paths):,} embeddings to {out}.")


def export(model: o.Model, out: o.Out, overwrite: o.Overwrite = False) -> None:
    """Write a model as ONNX, with its preprocessing and classes."""
    output.say(f"Wrote {dn2a.export(model, out, overwrite=overwrite)}.")


COMMANDS = (inspect, report, search, embed, export)
