"""The command that opens the labelling page."""

import sys
from contextlib import suppress
from typing import Annotated

from typer import Option

import dn2a
from dn2a.cli import options as o
from dn2a.cli import output


def label(
    data: o.Data,
    labels: Annotated[str, Option(metavar="FILE", help="The CSV file to add to, or to start.")],
    encoder: o.EncoderName = None,
    out: Annotated[
        str | None, Option(metavar="PATH", help="For the page's model; beside FILE by default.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    holdout: o.Holdout = None,
    settings: o.Set = None,
    layout: o.Layout = None,
    column: o.Columns = None,
) -> None:
    """Label images in the browser, with live proposals."""
    arguments = o.for_python(locals() | {"labels": None})
    del arguments["no_browser"]
    with suppress(KeyboardInterrupt):
        dn2a.label(**arguments, labels=labels, browser=not no_browser, announce=_announce)


def _announce(address: str) -> None:
    output.say(address)
    output.say("Label at this address. Each label is saved at once; Ctrl-C stops the page.")
    sys.stdout.flush()
