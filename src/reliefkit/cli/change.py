from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import reliefkit
from reliefkit.cli import shared


def change(
    before: Annotated[str, Argument(metavar="BEFORE", help="A surface, or a result folder.")],
    after: Annotated[str, Argument(metavar="AFTER", help="A later one, on any grid.")],
    out: shared.Out,
    exclude: shared.Exclude = None,
    within: Annotated[Path | None, Option(metavar="VECTOR", help="Give each of these polygons its volume.")] = None,
    confidence: Annotated[float, Option(metavar="SHARE", help="Of the level of detection and the error bars.")] = 0.95,
    min_area: Annotated[float, Option(metavar="M2", help="Drop smaller changes.")] = 10.0,
    align: Annotated[bool, Option(help="Align the surfaces first.")] = True,
    tilt: shared.Tilt = False,
    refine: Annotated[bool, Option("--refine", help="Clean both stereo DSMs first.")] = False,
    pixel_size: shared.PixelSize = None,
    z_unit: shared.ZUnit = None,
    resolution: shared.Resolution = None,
    bounds: shared.Bounds = None,
    workers: shared.Workers = None,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """What rose and what fell between two surfaces, with volumes and their errors.

    Writes change.tif, changes.gpkg and report.html, with the layers behind them.
    """
    shared.run_job(reliefkit.change, _summary, **locals())


def _summary(figures: dict[str, Any]) -> str:
    volumes = (
        f"{name} {figures[f'{name}_m3']:,.0f} +/- {figures[f'{name}_error_m3']:,.0f} m3" for name in ("cut", "fill")
    )
    return f"{figures['changes']} changes; {', '.join(volumes)}"
