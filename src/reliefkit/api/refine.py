"""`refine`: a clean surface, with its uncertainty, from a noisy and holed stereo DSM."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, overload

from reliefkit.api.companions import Companions
from reliefkit.api.info import ImageInfo, SurfaceInfo
from reliefkit.api.options import Device, Several, check_options, device_for
from reliefkit.api.results import Progress, Result, Run, for_each, result_folder
from reliefkit.api.sources import joined
from reliefkit.errors import InputError
from reliefkit.jobs.refine import products
from reliefkit.jobs.refine.model import RefineModel
from reliefkit.jobs.refine.predict import Prediction
from reliefkit.jobs.refine.sampling import Mode
from reliefkit.raster.bands import Bands
from reliefkit.raster.imagery import Imagery
from reliefkit.raster.location import SLACK
from reliefkit.raster.mosaic import Bounds, within
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.surface import survey_surface
from reliefkit.raster.units import ZUnit
from reliefkit.runtime.folder import find_model

SAMPLING_STEPS = 4
MOST_STEPS = MOST_SAMPLES = 1000


@dataclass(frozen=True)
class RefineResult(Result):
    dsm: Raster
    sigma: Raster
    filled: Raster
    spread: Raster | None
    """Of the samples, if there were several."""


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
def refine(dsm: Several, out: str | os.PathLike[str], **options: Any) -> list[RefineResult]: ...
def refine(  # type: ignore[misc]
    dsm: RasterLike | Several,
    out: str | os.PathLike[str],
    *,
    image: RasterLike | Several | None = None,
    steps: int | None = None,
    samples: int = 1,
    model: str | os.PathLike[str] = "default",
    pixel_size: float | None = None,
    z_unit: ZUnit | None = None,
    resolution: float | None = None,
    bands: Bands | None = None,
    device: Device = "cpu",
    bounds: Bounds | None = None,
    mosaic: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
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
    loaded = RefineModel.load(find_model("refine", model), device_for(device, scheduler))
    companions = Companions.images(image, bands)

    def run(source: RasterLike, folder: Path) -> RefineResult:
        with within(Raster.open(source), bounds) as raster:
            files = [layer.file for layer in products.LAYERS]
            inputs = [*raster.files, *companions.files]
            state = raster.stamp, companions.stamps, loaded.source.stamp(), options
            with result_folder(folder, files, inputs, overwrite, workers, progress, scheduler, state) as job:
                report = _make(raster, companions, loaded, options, job)
        refined, sigma, filled, spread = (folder / layer.file for layer in products.LAYERS)
        layers = Raster.open(refined), Raster.open(sigma), Raster.open(filled)
        return RefineResult(folder, report, *layers, Raster.open(spread) if samples > 1 else None)

    return for_each(joined(dsm, mosaic), out, run)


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
    raster: Raster, companions: Companions[Imagery], model: RefineModel, options: _Options, job: Run
) -> dict[str, Any]:
    surface = survey_surface(raster, pixel_size=options.pixel_size, z_unit=options.z_unit)
    surface.location.check_shows_buildings(raster.name)
    step = surface.location.output_step(raster.name, options.resolution)

    with companions.covering(raster.name, surface.location) as images:
        prediction = Prediction(products.view_of(surface, images), model.recipe, job.blocks())
        windows = prediction.run(model.network, Mode(options.steps, options.samples), workers=job.compute)
        job.wait_for(windows, f"{raster.name}: refining", len(prediction.lattice))

    outputs = products.Products(surface, prediction, model.calibration, step, options.samples)
    figures = outputs.write(job.writer(raster.name))
    coarse = max(surface.location.pixel_size) > SLACK
    return job.report(
        "refine",
        outputs.preview(job.folder),
        inputs={"dsm": asdict(SurfaceInfo.of(surface)), "images": [asdict(ImageInfo.of(image)) for image in images]},
        model=model.source.stamp(),
        options=asdict(options),
        figures=figures,
        warnings=["Pixels over 1 m are coarser than any that the model was trained on."] if coarse else [],
    )
