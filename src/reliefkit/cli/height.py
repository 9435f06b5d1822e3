from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import reliefkit
from reliefkit.cli import shared


def height(
    image: Annotated[list[str], Argument(metavar="IMAGE...", help="With pixels of 2 cm to 2 m.")],
    out: shared.Out,
    dem: shared.Dems = None,
    dem_kind: Annotated[Literal["terrain", "surface"] | None, Option(help="Of the DEM, if it cannot be told.")] = None,
    gcps: Annotated[Path | None, Option(metavar="CSV", help="Control points: x, y and z, or lon, lat and z.")] = None,
    points_crs: shared.PointsCrs = None,
    datum: Annotated[str | None, Option(metavar="CRS", help="Convert to this vertical datum, e.g. EPSG:3855.")] = None,
    z_unit: shared.ZUnit = None,
    model: shared.ModelName = "default",
    pixel_size: shared.PixelSize = None,
    resolution: shared.Resolution = None,
    bands: shared.Bands = None,
    average_flips: Annotated[bool, Option("--average-flips", help="Average 8 flips and rotations.")] = False,
    device: shared.Device = "cpu",
    bounds: shared.Bounds = None,
    mosaic: shared.Mosaic = False,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Height above ground, its uncertainty and land cover, from one image.

    Writes ndsm.tif, sigma.tif, classes.tif, preview.png and report.json; with a DEM or control points, also dtm.tif
    and dsm.tif. Several images go to DIR/<stem>/.
    """
    shared.run_job(reliefkit.height, _summary, **locals())


def _summary(figures: dict[str, Any]) -> str:
    return (
        f"mean height {figures['mean_height_m']:.1f} m, tallest {figures['max_height_m']:.1f} m, "
        f"mean sigma {figures['mean_sigma_m']:.1f} m"
    )
