"""The commands put together, in the groups that `--help` shows."""

from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperGroup

import dn2a
from dn2a.cli import classifying, labelling, research, utilities

_GROUPS: dict[str, tuple[Any, ...]] = {
    "From images to a classifier": (labelling.label, *classifying.COMMANDS),
    "Research": research.COMMANDS,
    "Utilities": utilities.COMMANDS,
}


class _Grouped(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, commands in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.__name__:9}", c.__doc__) for c in commands])


app = Typer(
    cls=_Grouped, rich_markup_mode=None, add_completion=False, pretty_exceptions_enable=False
)
for _command in (command for group in _GROUPS.values() for command in group):
    app.command()(_command)


def _version(asked: bool) -> None:
    if asked:
        print(f"dn2a {dn2a.__version__}")
        raise Exit


@app.callback()
def _root(
    _: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Image classifiers for unseen domains, from unlabelled images and a few labels."""
