"""`height`: height above ground, its uncertainty and land cover, from one image."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, overload

from reliefkit.api.control import Control
from reliefkit.api.info import ImageInfo
from reliefkit.api.options import Device, Several, check_options, device_for
from reliefkit.api.results import Progress, Result, Run, for_each, result_folder
from reliefkit.api.sources import joined
from reliefkit.jobs.height import limits, products
from reliefkit.jobs.height.model import HeightModel
from reliefkit.jobs.height.predict import Prediction, View
from reliefkit.measure.anchor import DemKind
from reliefkit.raster.bands import Bands
from reliefkit.raster.imagery import survey
from reliefkit.raster.mosaic import Bounds, within
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.units import ZUnit
from reliefkit.runtime.folder import find_model


@dataclass(frozen=True)
class HeightResult(Result):
    ndsm: Raster
    sigma: Raster
    classes: Raster
    dtm: Raster | None
    dsm: Raster | None
    """These two need a DEM or control points."""


@dataclass(frozen=True)
class _Options:
    pixel_size: float | None
    resolution: float | None
    bands: Bands | None
    average_flips: bool
    device: str
    bounds: Bounds | None


@overload
def height(image: RasterLike, out: str | os.PathLike[str], **options: Any) -> HeightResult: ...
@overload
def height(image: Several, out: str | os.PathLike[str], **options: Any) -> list[HeightResult]: ...
def height(  # type: ignore[misc]
    image: RasterLike | Several,
    out: str | os.PathLike[str],
    *,
    dem: RasterLike | Several | None = None,
    dem_kind: DemKind | None = None,
    gcps: str | os.PathLike[str] | None = None,
    points_crs: str | None = None,
    datum: str | None = None,
    z_unit: ZUnit | None = None,
    model: str | os.PathLike[str] = "default",
    pixel_size: float | None = None,
    resolution: float | None = None,
    bands: Bands | None = None,
    average_flips: bool = False,
    device: Device = "cpu",
    bounds: Bounds | None = None,
    mosaic: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> HeightResult | list[HeightResult]:
    """Write `ndsm.tif`, `sigma.tif` and `classes.tif` for an overhead image with pixels of 2 cm to 2 m.

    The heights are estimates from appearance, with errors of metres: where there is stereo or LiDAR, use that.

    A list of images gives a list of results, each in `out/<stem>/`. If some fail the rest are still written,
    and `BatchError` is raised at the end. `pixel_size` (of the input) and `resolution` (of the output) are
    in metres. `bands` are red, green and blue, or one grey band, by name or counted from 1. `average_flips`
    averages eight flips and rotations, and takes about eight times as long.

    With a `dem` (a raster, a list of tiles or a folder) or `gcps` (a table or vector file of points), it also
    writes `dtm.tif` and `dsm.tif`. `dem_kind` says whether the DEM is bare earth, if that cannot be told.
    `datum` is a vertical CRS to convert to.
    """
    check_options(workers, resolution)
    loaded = HeightModel.load(find_model("height", model), device_for(device, scheduler))
    options = _Options(pixel_size, resolution, bands, average_flips, device, bounds)
    control = Control(dem, dem_kind, gcps, points_crs, datum, z_unit)

    def run(source: RasterLike, folder: Path) -> HeightResult:
        with within(Raster.open(source), bounds) as raster:
            files = [layer.file for layer in (*products.LAYERS, *products.ABSOLUTE)]
            inputs, state = [*raster.files, *control.files], (raster.stamp, loaded.source.stamp(), options)
            with result_folder(folder, files, inputs, overwrite, workers, progress, scheduler, state) as job:
                report = _make(raster, control, loaded, options, job)
        ndsm, sigma, classes = (Raster.open(folder / layer.file) for layer in products.LAYERS)
        dtm, dsm = (Raster.open(folder / layer.file) if control.wanted else None for layer in products.ABSOLUTE)
        return HeightResult(folder, report, ndsm, sigma, classes, dtm, dsm)

    return for_each(joined(image, mosaic), out, run)


def _make(raster: Raster, control: Control, model: HeightModel, options: _Options, job: Run) -> dict[str, Any]:
    imagery = survey(raster, bands=options.bands, pixel_size=options.pixel_size)
    imagery.location.check_shows_buildings(raster.name)
    step = imagery.location.output_step(raster.name, options.resolution)

    view = View(
        imagery.photo.read,
        imagery.location.grid.shape,
        imagery.location.pixel_size,
        imagery.stretch,
        imagery.location.orientation,
    )
    prediction = Prediction(view, model.recipe, job.blocks())
    outputs = products.Products(imagery, prediction, model.calibration, step)
    with control.at(raster.name, outputs.location) as site:
        windows = prediction.run(model.network, workers=job.compute, average_flips=options.average_flips)
        job.wait_for(windows, f"{raster.name}: estimating", len(prediction.lattice))
        outputs.location = site.location
        outputs.anchor, anchoring, warnings = site.anchor(outputs.ndsm, outputs.sigma)
        figures = outputs.write(job.writer(raster.name)) | anchoring
    return job.report(
        "height",
        outputs.preview(job.folder),
        inputs={"image": asdict(ImageInfo.of(imagery)), **site.described()},
        model=model.source.stamp(),
        options=asdict(options),
        figures=figures,
        warnings=limits.cautions(imagery) + warnings,
    )
