"""`terrain`: the bare earth under a surface model, and the height above it."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, overload

from reliefkit.api.info import SurfaceInfo
from reliefkit.api.inputs import Inputs
from reliefkit.api.options import Several, check_options
from reliefkit.api.results import Progress, Result, Run, for_each, result_folder
from reliefkit.api.sources import joined
from reliefkit.arrays import FloatArray
from reliefkit.measure.terrain import Terrain
from reliefkit.raster.mosaic import Bounds
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.resampling import Reader
from reliefkit.raster.surface import Surface
from reliefkit.raster.tiling import Window
from reliefkit.raster.units import ZUnit
from reliefkit.raster.warping import values_on
from reliefkit.raster.writing import DTM, NDSM, rounded
from reliefkit.viewer.preview import Sheet, thumbnail

COARSEST = 5.0  # metres


@dataclass(frozen=True)
class TerrainResult(Result):
    dtm: Raster
    ndsm: Raster


@overload
def terrain(dsm: RasterLike, out: str | os.PathLike[str], **options: Any) -> TerrainResult: ...
@overload
def terrain(dsm: Several, out: str | os.PathLike[str], **options: Any) -> list[TerrainResult]: ...
def terrain(  # type: ignore[misc]
    dsm: RasterLike | Several,
    out: str | os.PathLike[str],
    *,
    classes: RasterLike | None = None,
    pixel_size: float | None = None,
    z_unit: ZUnit | None = None,
    resolution: float | None = None,
    bounds: Bounds | None = None,
    mosaic: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> TerrainResult | list[TerrainResult]:
    """Write `dtm.tif` and `ndsm.tif` for a surface model, or for a result folder that holds one.

    The ground must show somewhere every few tens of metres. Under a closed canopy the DTM is too high.

    `classes` is land cover on any grid, or a result folder that holds it.
    """
    check_options(workers, resolution)

    def run(source: RasterLike, folder: Path) -> TerrainResult:
        with Inputs(pixel_size, z_unit) as inputs:
            surface = inputs.surface(source, bounds=bounds)
            cover = inputs.classes(classes, surface, surface.location)
            files, state = [DTM.file, NDSM.file], ([raster.stamp for raster in inputs.rasters], pixel_size, z_unit)
            with result_folder(folder, files, inputs.files, overwrite, workers, progress, scheduler, state) as job:
                report = _make(surface, cover, resolution, job)
        return TerrainResult(folder, report, Raster.open(folder / DTM.file), Raster.open(folder / NDSM.file))

    return for_each(joined(dsm, mosaic), out, run)


def _make(surface: Surface, cover: Reader | None, resolution: float | None, job: Run) -> dict[str, Any]:
    name = surface.raster.name
    location = surface.location.for_output(name, resolution)
    ground = Terrain(surface.read, surface.location, cover, job.blocks())
    job.wait_for(ground.run(job.compute), f"{name}: finding the ground", len(ground.lattice))
    read = values_on(ground.read, surface.location, 2, location)

    def block(window: Window) -> list[FloatArray]:
        dtm, ndsm = rounded(read(window))
        return [dtm, ndsm, ndsm < 0.25]

    _, above, open_ground = job.writer(name).write(location.grid, [DTM, NDSM], block)
    sheet = Sheet(location)
    dtm, ndsm = (thumbnail(job.folder / layer.file) for layer in (DTM, NDSM))
    sheet.hillshade(name, dtm + ndsm)
    sheet.hillshade("Ground", dtm)
    sheet.ramp("Height above ground", ndsm)
    coarse = min(surface.location.pixel_size) > COARSEST
    return job.report(
        "terrain",
        sheet,
        inputs={"dsm": asdict(SurfaceInfo.of(surface))},
        options={"classes": cover is not None, "resolution": resolution},
        figures={
            "valid_share": round(above.share, 4),
            "open_ground_share": round(open_ground.sum / max(above.valid, 1), 4),
            "mean_height_m": round(above.mean, 2),
            "max_height_m": round(above.highest, 2),
        },
        warnings=[f"Pixels over {COARSEST:g} m mix the ground with what stands on it, so little was removed."] * coarse,
    )
