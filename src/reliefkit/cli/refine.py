from typing import Annotated, Any

from typer import Argument, Option

import reliefkit
from reliefkit.cli import shared


def refine(
    dsm: Annotated[list[str], Argument(metavar="DSM...", help="Best with pixels of 0.3 to 1 m.")],
    out: shared.Out,
    image: Annotated[
        list[str] | None, Option(metavar="ORTHO", help="An orthophoto or a folder of them. May be repeated.")
    ] = None,
    steps: Annotated[int | None, Option(metavar="N", help="1 has the least error; more give a crisper sample.")] = None,
    samples: Annotated[int, Option(metavar="N", help="Average this many samples, and write their spread.")] = 1,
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
    """A clean surface and its uncertainty, from a noisy and holed stereo DSM.

    Writes dsm.tif, sigma.tif, filled.tif, preview.png and report.json. Several DSMs go to DIR/<stem>/.
    """
    shared.run_job(reliefkit.refine, _summary, **locals())


def _summary(figures: dict[str, Any]) -> str:
    return (
        f"mean change {figures['mean_change_m']:.2f} m, {figures['filled_share']:.1%} filled, "
        f"mean sigma {figures['mean_sigma_m']:.1f} m"
    )
