from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import reliefkit
from reliefkit.cli import shared


def height(
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="With pixels of 2 cm to 2 m.", readable=False)],
    out: shared.Out,
    model: shared.ModelName = "default",
    pixel_size: shared.PixelSize = None,
    resolution: shared.Resolution = None,
    bands: shared.Bands = None,
    average_flips: Annotated[bool, Option("--average-flips", help="Average 8 flips and rotations.")] = False,
    device: shared.Device = "cpu",
    workers: shared.Workers = None,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Height above ground, its uncertainty and land cover, from one image.

    Writes ndsm.tif, sigma.tif, classes.tif, preview.png and report.json. Several images go to DIR/<stem>/.
    """
    shared.run_job(
        reliefkit.height,
        images,
        out,
        _summary,
        json=json,
        quiet=quiet,
        model=model,
        pixel_size=pixel_size,
        resolution=resolution,
        bands=bands,
        average_flips=average_flips,
        device=device,
        workers=workers,
        overwrite=overwrite,
    )


def _summary(figures: dict[str, Any]) -> str:
    return (
        f"mean height {figures['mean_height_m']:.1f} m, tallest {figures['max_height_m']:.1f} m, "
        f"mean sigma {figures['mean_sigma_m']:.1f} m"
    )
