from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import reliefkit
from reliefkit.cli import shared


def grid(
    cloud: Annotated[
        list[Path], Argument(metavar="CLOUD...", help="LAS, LAZ or COPC files, or folders of them.", readable=False)
    ],
    out: shared.Out,
    resolution: Annotated[
        float | None, Option(metavar="METRES", help="Of the output. By default, to fit the density.")
    ] = None,
    statistic: Annotated[Literal["max", "median"], Option(help="Of the points in a cell of the DSM.")] = "max",
    z_unit: shared.ZUnit = None,
    bounds: shared.Bounds = None,
    workers: shared.Workers = None,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Rasters from point clouds, as one mosaic.

    Writes dsm.tif and, as the points allow, dtm.tif, ndsm.tif, rgb.tif and classes.tif.
    """
    shared.run_job(reliefkit.grid, _summary, **locals())


def _summary(figures: dict[str, Any]) -> str:
    return "{points:,} points at {resolution_m:g} m, {valid_share:.0%} covered".format(**figures)
