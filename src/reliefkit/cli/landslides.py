from typing import Annotated, Any

from typer import Argument, Option

import reliefkit
from reliefkit.cli import shared


def landslides(
    scene: Annotated[
        list[str],
        Argument(metavar="SCENE...", help="SAFE, zip, folder of bands, STAC item or raster."),
    ],
    out: shared.Out,
    dem: shared.Dems = None,
    before: Annotated[str | None, Option(metavar="SCENE", help="Keep only what is new since this scene.")] = None,
    min_area: Annotated[float, Option(metavar="M2", help="Drop smaller landslides.")] = 300.0,
    threshold: Annotated[float | None, Option(metavar="P", help="By default, the model's own.")] = None,
    offset: shared.Offset = None,
    model: shared.ModelName = "default",
    pixel_size: shared.PixelSize = None,
    z_unit: shared.ZUnit = None,
    resolution: shared.Resolution = None,
    bands: shared.Bands = None,
    device: shared.Device = "cpu",
    bounds: shared.Bounds = None,
    mosaic: shared.Mosaic = False,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """A map and an inventory of landslides, from Sentinel-2 and a DEM.

    Writes probability.tif, mask.tif, landslides.gpkg, preview.png and report.json. Several scenes go to DIR/<stem>/.
    """
    shared.run_job(reliefkit.landslides, _summary, **locals())


def _summary(figures: dict[str, Any]) -> str:
    return f"{figures['landslides']} landslides, {figures['area_m2'] / 1e4:.1f} ha, {figures['seen_share']:.0%} seen"
