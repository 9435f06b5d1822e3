from typing import Annotated, Any

from typer import Argument

import reliefkit
from reliefkit.cli import shared


def terrain(
    dsm: Annotated[list[str], Argument(metavar="DSM...", help="A surface model, or a result folder.")],
    out: shared.Out,
    classes: shared.Classes = None,
    pixel_size: shared.PixelSize = None,
    z_unit: shared.ZUnit = None,
    resolution: shared.Resolution = None,
    bounds: shared.Bounds = None,
    mosaic: shared.Mosaic = False,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """The bare earth under a surface model, and the height above it.

    Writes dtm.tif, ndsm.tif, preview.png and report.json. Several DSMs go to DIR/<stem>/.
    """
    shared.run_job(reliefkit.terrain, _summary, **locals())


def _summary(figures: dict[str, Any]) -> str:
    return f"{figures['open_ground_share']:.0%} open ground, mean height {figures['mean_height_m']:.1f} m"
