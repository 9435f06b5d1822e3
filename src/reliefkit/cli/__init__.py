"""The `reliefkit` command. Each subcommand wraps the Python function of the same name."""

import signal
import sys
from typing import Annotated

import typer

from reliefkit.cli import (
    align,
    change,
    demo,
    evaluate,
    export,
    grid,
    height,
    info,
    landslides,
    models,
    objects,
    refine,
    score,
    terrain,
    train,
    view,
)
from reliefkit.errors import ReliefkitError
from reliefkit.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (
    height,
    refine,
    landslides,
    terrain,
    objects,
    align,
    change,
    evaluate,
    grid,
    view,
    export,
    info,
    demo,
    models,
    train,
    score,
):
    app.command()(getattr(module, module.__name__.rpartition(".")[2]))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"reliefkit {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Measurable elevation from cheap overhead data."""


def main() -> None:
    # Exit by an exception, so that a job which is told to stop still removes its scratch files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except ReliefkitError as error:
        for line in str(error).splitlines():
            print(f"error: {line}", file=sys.stderr)
        sys.exit(1)
