"""The options that mean the same in every command, and how commands print."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

Out = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder to write to.")]
ModelName = Annotated[str, Option(metavar="NAME", help="A shipped name, a model folder or a Hugging Face id.")]
PixelSize = Annotated[float | None, Option(metavar="METRES", help="Of the input, if it has none or a wrong one.")]
Resolution = Annotated[float | None, Option(metavar="METRES", help="Of the output. By default, the input's grid.")]
Bands = Annotated[str | None, Option(metavar="R,G,B", help="By number or name, e.g. 3,2,1; or one grey band.")]
Workers = Annotated[int | None, Option(metavar="N", help="Threads. By default, one for each core.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print no progress, warnings or summary.")]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1, default=str))


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[str, int, int], None] | None]:
    if quiet or not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("reading", total=None)

        def show(label: str, done: int, total: int) -> None:
            (bar.reset if done == 1 else bar.update)(task, description=label, completed=done, total=total)

        yield show
