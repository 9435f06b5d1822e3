"""`align`: one surface moved onto another, to a fraction of a pixel."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from pathlib import Path

from reliefkit.api.info import SurfaceInfo
from reliefkit.api.inputs import Inputs
from reliefkit.api.options import check_options
from reliefkit.api.results import Progress, Result, result_folder
from reliefkit.errors import InputError
from reliefkit.measure.align import Alignment, find_alignment
from reliefkit.raster.mosaic import Bounds
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.units import ZUnit
from reliefkit.raster.writing import Layer, rounded
from reliefkit.viewer.preview import Sheet, round_top
from reliefkit.viewer.ramps import RED_TO_BLUE

ALIGNED = Layer("aligned.tif", ("aligned surface height",), "m")


@dataclass(frozen=True)
class AlignResult(Result):
    aligned: Raster
    dx: float
    dy: float
    dz: float
    """The metres east, north and up that were added to the moving surface."""


def align(
    moving: RasterLike,
    reference: RasterLike,
    out: str | os.PathLike[str],
    *,
    exclude: RasterLike | None = None,
    tilt: bool = False,
    vertical_only: bool = False,
    pixel_size: float | None = None,
    z_unit: ZUnit | None = None,
    resolution: float | None = None,
    bounds: Bounds | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> AlignResult:
    """Write `aligned.tif`: `moving`, on its own grid, shifted onto `reference`.

    It corrects a shift, and with `tilt` a slope. It does not correct rotation, scale or the warps of a bad model.

    `exclude` marks ground that changed: polygons in any CRS, or a raster that is not zero there.
    """
    check_options(workers, resolution)
    if tilt and vertical_only:
        raise InputError("--vertical-only fits one offset, and --tilt a plane. Pass only one of them.")
    folder = Path(out)
    with Inputs(pixel_size, z_unit) as inputs:
        ours, theirs = inputs.surface(moving, bounds=bounds), inputs.surface(reference)
        unstable = None if exclude is None else inputs.mask(exclude, ours.location)
        location = ours.location.for_output(ours.raster.name, resolution)
        with result_folder(folder, [ALIGNED.file], inputs.files, overwrite, workers, progress) as job:
            found = find_alignment(ours, theirs, ours.location, unstable, tilt=tilt, vertical_only=vertical_only)
            read = found.shift.applied(ours, location)
            job.writer(ours.raster.name).write(location.grid, [ALIGNED], lambda window: [rounded(read(window))])
            shift = {axis: found.figures[axis] for axis in ("dx", "dy", "dz")}
            report = job.report(
                "align",
                _preview(found),
                **shift,
                inputs={"moving": asdict(SurfaceInfo.of(ours)), "reference": asdict(SurfaceInfo.of(theirs))},
                options={
                    "exclude": exclude is not None,
                    "tilt": tilt,
                    "vertical_only": vertical_only,
                    "resolution": resolution,
                },
                figures=found.figures,
                warnings=[],
            )
    return AlignResult(folder, report, Raster.open(folder / ALIGNED.file), **shift)


def _preview(found: Alignment) -> Sheet:
    sheet, top = Sheet(found.overview), round_top(abs(found.difference_before), 90)
    sheet.ramp("Moving less reference, before", found.difference_before, (-top, top), ramp=RED_TO_BLUE)
    sheet.ramp("After", found.difference_after, (-top, top), ramp=RED_TO_BLUE)
    return sheet
