from typing import Annotated, Any

from typer import Argument, Option

import reliefkit
from reliefkit.cli import shared


def evaluate(
    result: Annotated[str, Argument(metavar="RESULT", help="Heights, a mask or classes, or a result folder.")],
    reference: Annotated[str, Argument(metavar="REFERENCE", help="A raster, check points, or polygons for a mask.")],
    out: shared.Out,
    classes: shared.Classes = None,
    baseline: Annotated[str | None, Option(metavar="RASTER", help="Another result to compare this one with.")] = None,
    points_crs: shared.PointsCrs = None,
    pixel_size: shared.PixelSize = None,
    z_unit: shared.ZUnit = None,
    bounds: shared.Bounds = None,
    workers: shared.Workers = None,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """How far a result is from a reference.

    Writes error.tif, report.html, preview.png and report.json.
    """
    shared.run_job(reliefkit.evaluate, _summary, **locals())


def _summary(figures: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in figures["overall"].items() if name != "count")
