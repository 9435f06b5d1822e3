"""`height`: height above ground, its uncertainty and land cover, from one image."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, overload

import rasterio

from reliefkit.api.info import ImageInfo
from reliefkit.api.options import GDAL_CACHE, check_options
from reliefkit.api.results import PREVIEW, REPORT, Progress, counted, for_each, staged, write_report
from reliefkit.jobs.height import limits, products
from reliefkit.jobs.height.model import HeightModel
from reliefkit.jobs.height.predict import Prediction, View
from reliefkit.raster.bands import Bands
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.imagery import survey
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.writing import write_layers
from reliefkit.runtime.folder import find_model


@dataclass(frozen=True)
class HeightResult:
    """A result folder. `numpy.asarray(result.ndsm)` loads a layer, with NaN for nodata."""

    folder: Path
    ndsm: Raster
    sigma: Raster
    classes: Raster
    report: dict[str, Any]


@dataclass(frozen=True)
class _Options:
    pixel_size: float | None
    resolution: float | None
    bands: Bands | None
    average_flips: bool
    device: str


@overload
def height(image: RasterLike, out: str | os.PathLike[str], **options: Any) -> HeightResult: ...
@overload
def height(image: list[Any] | tuple[Any, ...], out: str | os.PathLike[str], **options: Any) -> list[HeightResult]: ...
def height(  # type: ignore[misc]
    image: RasterLike | list[Any] | tuple[Any, ...],
    out: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] = "default",
    pixel_size: float | None = None,
    resolution: float | None = None,
    bands: Bands | None = None,
    average_flips: bool = False,
    device: Literal["cpu", "cuda", "mps"] = "cpu",
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> HeightResult | list[HeightResult]:
    """Write `ndsm.tif`, `sigma.tif` and `classes.tif` for an overhead image with pixels of 2 cm to 2 m.

    The heights are estimates from appearance, with errors of metres: where there is stereo or LiDAR, use that.

    A list of images gives a list of results, each in `out/<stem>/`. If some fail the rest are still written,
    and `BatchError` is raised at the end. `pixel_size` (of the input) and `resolution` (of the output) are
    in metres. `bands` are red, green and blue, or one grey band, by name or counted from 1. `average_flips`
    averages eight flips and rotations, and takes about eight times as long.
    """
    check_options(workers, resolution)
    loaded = HeightModel.load(find_model("height", model), device)
    options = _Options(pixel_size, resolution, bands, average_flips, device)

    def run(source: RasterLike, folder: Path) -> HeightResult:
        with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE), Raster.open(source) as raster:
            files = [*(layer.file for layer in products.LAYERS), PREVIEW, REPORT]
            with staged(folder, files, overwrite=overwrite, inputs=raster.files) as scratch:
                report = _make(raster, scratch, loaded, options, workers or usable_cores(), progress)
        ndsm, sigma, classes = (Raster.open(folder / layer.file) for layer in products.LAYERS)
        return HeightResult(folder, ndsm, sigma, classes, report)

    return for_each(image, Path(out), run) if isinstance(image, list | tuple) else run(image, Path(out))


def _make(
    raster: Raster,
    scratch: Path,
    model: HeightModel,
    options: _Options,
    workers: int,
    progress: Progress | None,
) -> dict[str, Any]:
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
    prediction = Prediction(view, model.recipe, scratch)
    windows = prediction.run(model.network, workers=workers, average_flips=options.average_flips)
    for _ in counted(windows, f"{raster.name}: estimating", len(prediction.lattice), progress):
        pass

    outputs = products.Products(imagery, prediction, model.calibration, step)
    blocks = counted(outputs.blocks(workers), f"{raster.name}: writing", len(outputs), progress)
    write_layers(scratch, outputs.grid, products.LAYERS, blocks, workers)
    outputs.draw(scratch, PREVIEW)
    return write_report(
        scratch,
        "height",
        inputs={"image": asdict(ImageInfo.of(imagery))},
        model={"name": model.source.name, "sha256": model.source.manifest.sha256},
        options=asdict(options),
        figures=outputs.figures(),
        warnings=limits.cautions(imagery),
    )
