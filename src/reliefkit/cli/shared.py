"""The options that mean the same in every command, and how commands print."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from reliefkit.errors import BatchError

Out = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder to write to.")]
ModelName = Annotated[str, Option(metavar="NAME", help="A shipped name, a model folder or a Hugging Face id.")]
PixelSize = Annotated[float | None, Option(metavar="METRES", help="Of the input, if it has none or a wrong one.")]
ZUnit = Annotated[Literal["m", "ft", "us-ft"] | None, Option(help="Of the input's heights, if it does not say.")]
Resolution = Annotated[float | None, Option(metavar="METRES", help="Of the output. By default, the input's grid.")]
Bands = Annotated[str | None, Option(metavar="R,G,B", help="By number or name, e.g. 3,2,1; or one grey band.")]
Device = Annotated[Literal["cpu", "cuda", "mps"], Option(help="A GPU needs the train extra.")]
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


def run_job(
    job: Callable[..., Any],
    inputs: list[Path],
    out: Path,
    summary: Callable[[dict[str, Any]], str],
    *,
    json: bool,
    quiet: bool,
    **options: object,
) -> None:
    """Run a job on one input or several, and print each result: as JSON, or as a `summary` of its figures."""

    def show(results: Sequence[Any]) -> None:
        if json:
            reports = [{"folder": result.folder, **result.report} for result in results]
            print_json(reports if len(inputs) > 1 else reports[0])
        for result in () if quiet or json else results:
            for warning in result.report["warnings"]:
                print(f"warning: {result.folder}: {warning}", file=sys.stderr)
            print(f"{result.folder}: {summary(result.report['figures'])}")

    try:
        with progress_bar(quiet) as progress:
            done = job(inputs if len(inputs) > 1 else inputs[0], out, progress=progress, **options)
    except BatchError as error:
        show(error.results)
        raise
    show(done if isinstance(done, list) else [done])
