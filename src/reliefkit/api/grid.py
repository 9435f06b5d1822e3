"""`grid`: rasters from point clouds."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reliefkit.api.options import Several, check_options, listed
from reliefkit.api.results import Progress, Result, Run, result_folder
from reliefkit.api.sources import folder_of
from reliefkit.errors import InputError
from reliefkit.measure.clouds import CHUNK, Bins, Box, Cloud, fitting_resolution
from reliefkit.measure.gridding import Gridding, Statistic
from reliefkit.raster.datums import datum_name
from reliefkit.raster.location import Location
from reliefkit.raster.mosaic import Bounds, parse_bounds
from reliefkit.raster.reading import Raster
from reliefkit.raster.units import ZUnit
from reliefkit.raster.writing import CLASSES, DSM, DTM, NDSM, RGB
from reliefkit.viewer.preview import SIDE, Sheet, thumbnail

FILES = [layer.file for layer in (DSM, DTM, NDSM, RGB, CLASSES)]


@dataclass(frozen=True)
class GridResult(Result):
    """A layer that the points do not allow is None."""

    dsm: Raster
    dtm: Raster | None
    ndsm: Raster | None
    rgb: Raster | None
    classes: Raster | None


def grid(
    cloud: str | os.PathLike[str] | Several,
    out: str | os.PathLike[str],
    *,
    resolution: float | None = None,
    statistic: Statistic = "max",
    z_unit: ZUnit | None = None,
    bounds: Bounds | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> GridResult:
    """Write one `dsm.tif` for LAS, LAZ and COPC files or folders of them, and what else the points allow.

    `dtm.tif` and `ndsm.tif` need a ground class. For a cloud with none, run `terrain` on the result.

    `resolution` is in metres, and by default fits the density. The `statistic` of each cell is its highest point,
    or the median of its first returns, which suits noisy photogrammetry.
    """
    check_options(workers, resolution)
    if statistic not in ("max", "median"):
        raise InputError(f"--statistic is {statistic}. Pass max or median.")
    box = None if bounds is None else parse_bounds(bounds)
    paths, folder = sorted({path.absolute() for source in listed(cloud) for path in _files(source)}), Path(out)
    if not (clouds := [found for path in paths if (found := Cloud.of(path, z_unit)).count]):
        raise InputError("There are no points. Pass LAS or LAZ files that hold some, or a folder of them.")
    with result_folder(folder, FILES, paths, overwrite, workers, progress) as job:
        report = _make(clouds, resolution or fitting_resolution(clouds), statistic, box, job)
    dtm, ndsm, rgb, classes = (Raster.open(folder / name) if (folder / name).exists() else None for name in FILES[1:])
    return GridResult(folder, report, Raster.open(folder / DSM.file), dtm, ndsm, rgb, classes)


def _files(source: str | os.PathLike[str]) -> list[Path]:
    folder = folder_of(source)
    return [path for path in folder.iterdir() if path.suffix.lower() in (".las", ".laz")] if folder else [Path(source)]


def _make(clouds: list[Cloud], resolution: float, statistic: Statistic, box: Box | None, job: Run) -> dict[str, Any]:
    bins = Bins(clouds, resolution, job.folder, box)
    clouds = [cloud for cloud in clouds if bins.touches(cloud)]
    chunks = (chunk for cloud in clouds for chunk in bins.add(cloud))
    job.wait_for(chunks, "reading points", sum(math.ceil(cloud.count / CHUNK) for cloud in clouds))
    gridding = Gridding(bins, statistic, job.folder)
    job.wait_for(gridding.run(job.workers), "gridding", len(gridding))
    surface, *_ = job.writer("grid").write(gridding.grid, gridding.layers, gridding.read)

    sheet = Sheet(Location.of(gridding.grid, gridding.grid.ground_steps()))
    sheet.hillshade("Surface", thumbnail(job.folder / DSM.file))
    if DTM in gridding.layers:
        sheet.hillshade("Ground", thumbnail(job.folder / DTM.file))
    if RGB in gridding.layers:
        with Raster.open(job.folder / RGB.file) as colours:
            sheet.photo("Colour", colours.read(shape=colours.shape_within(SIDE)) / 255)
    if CLASSES in gridding.layers:
        sheet.classes("Land cover", thumbnail(job.folder / CLASSES.file))
    kept = int(bins.class_counts.sum())
    return job.report(
        "grid",
        sheet,
        inputs={
            "clouds": [
                {
                    "name": c.path.name,
                    "path": str(c.path),
                    "points": c.count,
                    "z_unit_m": c.z_unit,
                    "datum": datum_name(c.box.crs),
                }
                for c in clouds
            ]
        },
        options={"resolution": resolution, "statistic": statistic},
        figures={
            "points": kept,
            "points_dropped": sum(cloud.count for cloud in clouds) - kept,
            "resolution_m": resolution,
            "valid_share": round(surface.share, 4),
        },
        warnings=["No point is classed as ground. For a DTM, run `reliefkit terrain` on this folder."]
        * (not gridding.has_ground)
        + ["The points have no CRS, and were taken to be in metres."] * (bins.crs is None),
    )
