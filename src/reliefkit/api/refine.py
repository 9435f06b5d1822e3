"""`refine`: a clean surface, with its uncertainty, from a noisy and holed stereo DSM."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, overload

import rasterio

from reliefkit.api.companions import Companions
from reliefkit.api.info import ImageInfo, SurfaceInfo
from reliefkit.api.options import GDAL_CACHE, check_options
from reliefkit.api.results import PREVIEW, REPORT, Progress, counted, for_each, staged, write_report
from reliefkit.errors import InputError
from reliefkit.jobs.refine import products
from reliefkit.jobs.refine.model import RefineModel
from reliefkit.jobs.refine.predict import Prediction
from reliefkit.jobs.refine.sampling import Mode
from reliefkit.raster.bands import Bands
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.location import SLACK
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.surface import ZUnit, survey_surface
from reliefkit.raster.writing import write_layers
from reliefkit.runtime.folder import find_model

SAMPLING_STEPS = 4
MOST_STEPS = MOST_SAMPLES = 1000


@dataclass(frozen=True)
class RefineResult:
    """A result folder. `numpy.asarray(result.dsm)` loads a layer, with NaN for nodata."""

    folder: Path
    dsm: Raster
    sigma: Raster
    filled: Raster
    spread: Raster | None
    """Of the samples, if there were several."""
    report: dict[str, Any]


@dataclass(frozen=True)
class _Options:
    steps: int
    samples: int
    pixel_size: float | None
    z_unit: ZUnit | None
    resolution: float | None
    bands: Bands | None
    device: str


@overload
def refine(dsm: RasterLike, out: str | os.PathLike[str], **options: Any) -> RefineResult: ...
@overload
def refine(dsm: list[Any] | tuple[Any, ...], out: str | os.PathLike[str], **options: Any) -> list[RefineResult]: ...
def refine(  # type: ignore[misc]
    dsm: RasterLike | list[Any] | tuple[Any, ...],
    out: str | os.PathLike[str],
    *,
    image: RasterLike | list[Any] | tuple[Any, ...] | None = None,
    steps: int | None = None,
    samples: int = 1,
    model: str | os.PathLike[str] = "default",
    pixel_size: float | None = None,
    z_unit: ZUnit | None = None,
    resolution: float | None = None,
    bands: Bands | None = None,
    device: Literal["cpu", "cuda", "mps"] = "cpu",
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> RefineResult | list[RefineResult]:
    """Write `dsm.tif`, `sigma.tif` and `filled.tif` for a stereo or drone DSM, best with pixels of 0.3 to 1 m.

    It corrects local errors only: a shift, a tilt or a wrong datum stays as it is.

    `image` is an orthophoto on any grid, a list of them, or a folder. One step, the default, has the least
    error. More `steps` give a crisper sample, and several `samples` their mean, with `spread.tif`. A list of
    DSMs gives a list of results, as `height` does. `z_unit` is the unit of the input's heights, and `bands`
    are the image's.
    """
    check_options(workers, resolution)
    options = _Options(_steps(steps, samples), samples, pixel_size, z_unit, resolution, bands, device)
    loaded = RefineModel.load(find_model("refine", model), device)
    companions = Companions(image, bands)

    def run(source: RasterLike, folder: Path) -> RefineResult:
        with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE), Raster.open(source) as raster:
            files = [*(layer.file for layer in products.LAYERS), PREVIEW, REPORT]
            with staged(folder, files, overwrite=overwrite, inputs=[*raster.files, *companions.files]) as scratch:
                report = _make(raster, companions, scratch, loaded, options, workers or usable_cores(), progress)
        refined, sigma, filled, spread = (folder / layer.file for layer in products.LAYERS)
        layers = Raster.open(refined), Raster.open(sigma), Raster.open(filled)
        return RefineResult(folder, *layers, Raster.open(spread) if samples > 1 else None, report)

    return for_each(dsm, Path(out), run) if isinstance(dsm, list | tuple) else run(dsm, Path(out))


def _steps(steps: int | None, samples: int) -> int:
    if not 1 <= samples <= MOST_SAMPLES:
        raise InputError(f"--samples is {samples}. Pass 1 to {MOST_SAMPLES}.")
    if steps is None:
        return 1 if samples == 1 else SAMPLING_STEPS
    if not 1 <= steps <= MOST_STEPS:
        raise InputError(f"--steps is {steps}. Pass 1 to {MOST_STEPS}.")
    if steps == 1 and samples > 1:
        raise InputError("One step has no noise, so its samples would all be the same. Pass --steps 2 or more.")
    return steps


def _make(
    raster: Raster,
    companions: Companions,
    scratch: Path,
    model: RefineModel,
    options: _Options,
    workers: int,
    progress: Progress | None,
) -> dict[str, Any]:
    surface = survey_surface(raster, pixel_size=options.pixel_size, z_unit=options.z_unit)
    surface.location.check_shows_buildings(raster.name)
    step = surface.location.output_step(raster.name, options.resolution)

    with companions.covering(raster.name, surface.location) as images:
        prediction = Prediction(products.view_of(surface, images), model.recipe, scratch)
        windows = prediction.run(model.network, Mode(options.steps, options.samples), workers=workers)
        for _ in counted(windows, f"{raster.name}: refining", len(prediction.lattice), progress):
            pass

    outputs = products.Products(surface, prediction, model.calibration, step, options.samples)
    blocks = counted(outputs.blocks(workers), f"{raster.name}: writing", len(outputs), progress)
    write_layers(scratch, outputs.grid, outputs.layers, blocks, workers)
    outputs.draw(scratch, PREVIEW)
    coarse = max(surface.location.pixel_size) > SLACK
    return write_report(
        scratch,
        "refine",
        inputs={"dsm": asdict(SurfaceInfo.of(surface)), "images": [asdict(ImageInfo.of(image)) for image in images]},
        model={"name": model.source.name, "sha256": model.source.manifest.sha256},
        options=asdict(options),
        figures=outputs.figures(),
        warnings=["Pixels over 1 m are coarser than any that the model was trained on."] if coarse else [],
    )
