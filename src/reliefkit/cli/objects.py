from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import reliefkit
from reliefkit.cli import shared


def objects(
    ndsm: Annotated[str, Argument(metavar="RESULT_DIR_OR_NDSM", help="Heights above ground.")],
    out: shared.Out,
    classes: shared.Classes = None,
    footprints: Annotated[
        Path | None, Option(metavar="VECTOR", help="Measure these buildings, and keep their attributes.")
    ] = None,
    pixel_size: shared.PixelSize = None,
    z_unit: shared.ZUnit = None,
    bounds: shared.Bounds = None,
    workers: shared.Workers = None,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Buildings, single trees and water, as vectors and as a 3D city model.

    Writes objects.gpkg, buildings.city.json, preview.png and report.json.
    """
    shared.run_job(reliefkit.objects, _summary, **locals())


def _summary(figures: dict[str, Any]) -> str:
    return "{buildings} buildings, {trees} trees, {water_area_m2:,} m2 of water".format(**figures)
