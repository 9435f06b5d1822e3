"""The options that mean the same in every command, and how commands print."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from reliefkit.errors import BatchError

Out = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder to write to.")]
ModelName = Annotated[str, Option(metavar="NAME", help="A shipped name, a model folder or a Hugging Face id.")]
PixelSize = Annotated[float | None, Option(metavar="METRES", help="Of the input, if it has none or a wrong one.")]
ZUnit = Annotated[Literal["m", "ft", "us-ft"] | None, Option(help="Of the input's heights, if it does not say.")]
Resolution = Annotated[float | None, Option(metavar="METRES", help="Of the output. By default, the input's grid.")]
Bands = Annotated[str | None, Option(metavar="R,G,B", help="By number or name, e.g. 3,2,1; or one grey band.")]
Dems = Annotated[list[str] | None, Option(metavar="DEM", help="On any grid, or a folder of tiles. May be repeated.")]
Offset = Annotated[
    float | None, Option(metavar="N", help="Added to a scene's values, 0 or 1000, if it cannot be told.")
]
Classes = Annotated[str | None, Option(metavar="RASTER", help="Land cover on any grid, or a result folder with it.")]
Exclude = Annotated[str | None, Option(metavar="MASK", help="Ground that is not stable: polygons or a raster.")]
Photo = Annotated[str | None, Option(metavar="ORTHO", help="A photo to drape, on any grid.")]
Tilt = Annotated[bool, Option("--tilt", help="Also fit a tilt.")]
PointsCrs = Annotated[str | None, Option(metavar="CRS", help="Of a table of points, if not the raster's or WGS 84.")]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], Option(help="A GPU needs the train extra.")]
Job = Annotated[Literal["height", "refine", "landslides"], Argument(metavar="JOB", help="height, refine or landslides")]
Data = Annotated[Path, Argument(metavar="DATA_DIR", help="A folder of inputs and their labels.")]
Workers = Annotated[int | None, Option(metavar="N", help="Threads. By default, one for each core.")]
Bounds = Annotated[str | None, Option(metavar="L,B,R,T", help="Only this area, in the input's CRS.")]
Mosaic = Annotated[bool, Option("--mosaic", help="Treat the inputs, or a folder of tiles, as one raster.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Of a Dask cluster to compute on.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print no progress, warnings or summary.")]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1, default=str))


def listing(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in figures.items())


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
    job: Callable[..., Any], summary: Callable[[dict[str, Any]], str], *, json: bool, quiet: bool, **arguments: object
) -> None:
    """Call a job with a command's arguments, and print each result: as JSON, or as a `summary` of its figures."""

    def show(done: Any) -> None:
        results = done if isinstance(done, list) else [done]
        if json:
            reports = [{"folder": result.folder, **result.report} for result in results]
            print_json(reports if isinstance(done, list) else reports[0])
        for result in () if quiet or json else results:
            for warning in result.report["warnings"]:
                print(f"warning: {result.folder}: {warning}", file=sys.stderr)
            print(f"{result.folder}: {summary(result.report['figures'])}")

    # One input goes into the folder itself, and several into a folder each.
    arguments = {name: v[0] if isinstance(v, list) and len(v) == 1 else v for name, v in arguments.items()}
    try:
        with progress_bar(quiet) as progress:
            done = job(**arguments, progress=progress)
    except BatchError as error:
        show(error.results)
        raise
    show(done)
