"""The arguments and options that several commands share."""

from typing import Annotated, Any

from typer import Argument, Option

import dn2a
from dn2a.errors import DN2AError

Many = list[str] | None

Data = Annotated[list[str], Argument(help="Folders domain/class/image, or manifests.")]
Images = Annotated[list[str], Argument(help="Files, folders (searched in depth) or a manifest.")]
Model = Annotated[str, Argument(help="The folder that fit wrote.")]
Encoder = Annotated[str, Argument(help="A run, a model or a timm name.")]

Out = Annotated[str, Option(metavar="PATH", help="Where to write.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace this command's earlier, unedited output.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Layout = Annotated[
    str | None, Option(metavar="LEVELS", help="The folder's levels, such as class or split/class.")
]
Columns = Annotated[
    Many, Option(metavar="OURS=YOURS", help="A manifest's name for a column, such as path=file.")
]
Labels = Annotated[Many, Option(metavar="FILE", help="A manifest with labels for these images.")]
Holdout = Annotated[Many, Option(metavar="DOMAIN", help="Leave a domain unseen; repeatable.")]
Recipe = Annotated[
    str,
    Option(metavar="NAME", help="adapt, adapt-dinov2, scratch, small, paper, best or a TOML file."),
]
Method = Annotated[str | None, Option(metavar="NAME", help="dn2a (default), simclr or another.")]
OtherData = Annotated[
    Many, Option("--data", metavar="DATA", help="By default, the images it was trained on.")
]
Epochs = Annotated[int | None, Option(help="Overrides the recipe's.")]
Seed = Annotated[int | None, Option(help="0 by default.")]
Devices = Annotated[int, Option(help="Processes to start on this machine, one for each GPU.")]
Set = Annotated[Many, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")]
Adapt = Annotated[bool, Option("--adapt", help="First adapt to the given images.")]
EncoderName = Annotated[
    str | None, Option(metavar="NAME", help="A run, a model or a timm name; DINOv2-S by default.")
]


def _pairs(arguments: Many) -> dict[str, str]:
    """Split the KEY=VALUE arguments of a repeated option."""
    parsed = {}
    for argument in arguments or ():
        key, equals, value = argument.partition("=")
        if not equals:
            raise DN2AError(f"expected KEY=VALUE, not {argument!r}")
        parsed[key.strip()] = value.strip()
    return parsed


def for_python(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments, as the function of the same name takes them."""
    taken = {name: value for name, value in arguments.items() if name != "json"}
    if "settings" in taken:
        taken["settings"] = _pairs(taken["settings"])
    if "layout" in taken:  # the command reads DATA
        reading = {"layout": taken.pop("layout"), "labels": taken.pop("labels", None)}
        columns = _pairs(taken.pop("column"))
        taken["data"] = taken["data"] and dn2a.read_data(taken["data"], columns=columns, **reading)
    elif "column" in taken:
        taken["columns"] = _pairs(taken.pop("column"))
    return taken
