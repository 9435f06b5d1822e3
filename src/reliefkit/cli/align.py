from typing import Annotated, Any

from typer import Argument, Option

import reliefkit
from reliefkit.cli import shared


def align(
    moving: Annotated[str, Argument(metavar="MOVING", help="The surface to move.")],
    reference: Annotated[str, Argument(metavar="REFERENCE", help="The surface to move it onto.")],
    out: shared.Out,
    exclude: shared.Exclude = None,
    tilt: shared.Tilt = False,
    vertical_only: Annotated[bool, Option("--vertical-only", help="Only the modal vertical offset.")] = False,
    pixel_size: shared.PixelSize = None,
    z_unit: shared.ZUnit = None,
    resolution: shared.Resolution = None,
    bounds: shared.Bounds = None,
    workers: shared.Workers = None,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Move one surface onto another, to a fraction of a pixel.

    Writes aligned.tif, preview.png and report.json, whose dx, dy and dz are the metres added to MOVING.
    """
    shared.run_job(reliefkit.align, _summary, **locals())


def _summary(figures: dict[str, Any]) -> str:
    shift = "moved {dx:.3f} m east, {dy:.3f} m north, {dz:.3f} m up"
    return (shift + "; NMAD {nmad_before_m:.2f} to {nmad_after_m:.2f} m").format(**figures)
