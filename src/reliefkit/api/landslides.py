"""`landslides`: a probability map, a mask and an inventory, from a Sentinel-2 scene and a DEM."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, overload

import numpy as np

from reliefkit.api.companions import Companions
from reliefkit.api.info import SceneInfo, SurfaceInfo
from reliefkit.api.options import Device, Several, check_options, device_for
from reliefkit.api.results import Progress, Result, Run, for_each, result_folder
from reliefkit.api.sources import joined
from reliefkit.errors import InputError
from reliefkit.jobs.landslides import products
from reliefkit.jobs.landslides.features import BANDS
from reliefkit.jobs.landslides.model import LandslideModel
from reliefkit.jobs.landslides.predict import Prediction, View
from reliefkit.jobs.landslides.scene import Scene, survey_scene
from reliefkit.jobs.landslides.sentinel2 import Product, open_product
from reliefkit.raster.bands import Bands
from reliefkit.raster.mosaic import Bounds
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.surface import Surface, survey_surface
from reliefkit.raster.units import ZUnit
from reliefkit.raster.warping import covered_share, heights_on, shared_ground, values_on
from reliefkit.runtime.folder import find_model

MIN_AREA = 300.0  # square metres: three pixels


@dataclass(frozen=True)
class LandslidesResult(Result):
    probability: Raster
    mask: Raster
    inventory: Path


@dataclass(frozen=True)
class _Options:
    min_area: float
    threshold: float
    offset: float | None
    pixel_size: float | None
    resolution: float | None
    bands: Bands | None
    device: str
    bounds: Bounds | None


@overload
def landslides(scene: RasterLike, out: str | os.PathLike[str], **options: Any) -> LandslidesResult: ...
@overload
def landslides(scene: Several, out: str | os.PathLike[str], **options: Any) -> list[LandslidesResult]: ...
def landslides(  # type: ignore[misc]
    scene: RasterLike | Several,
    out: str | os.PathLike[str],
    *,
    dem: RasterLike | Several | None = None,
    before: RasterLike | None = None,
    min_area: float = MIN_AREA,
    threshold: float | None = None,
    offset: float | None = None,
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
) -> LandslidesResult | list[LandslidesResult]:
    """Write `probability.tif`, `mask.tif` and `landslides.gpkg` for a Sentinel-2 scene or a colour image.

    It finds fresh scars on vegetated slopes. It does not find slow or overgrown slides, or slides in bare country.

    `scene` is a SAFE folder or zip, a folder of bands, a STAC item, a raster, or a list of those. `dem` is an
    elevation model on any grid, a list of tiles, or a folder. `before` keeps only what is new since that scene.
    `min_area` is in square metres. `offset` is what was added to the scene's values, if that cannot be told.
    """
    check_options(workers, resolution, min_area)
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"--threshold is {threshold:g}. Pass a probability between 0 and 1.")
    loaded = LandslideModel.load(find_model("landslides", model), device_for(device, scheduler))
    options = _Options(min_area, threshold or loaded.threshold, offset, pixel_size, resolution, bands, device, bounds)
    dems = Companions.surfaces(dem, z_unit)

    def run(source: RasterLike, folder: Path) -> LandslidesResult:
        with ExitStack() as stack:
            dates = [stack.enter_context(open_product(date, bands)) for date in (source, before) if date is not None]
            dates[0] = dates[0].within(bounds)
            state = [product.stamp for product in dates], dems.stamps, z_unit, loaded.source.stamp(), options
            inputs = [*(file for product in dates for file in product.files), *dems.files]
            job = stack.enter_context(
                result_folder(folder, products.FILES, inputs, overwrite, workers, progress, scheduler, state)
            )
            scenes = [_survey(product, options) for product in dates]
            surfaces = stack.enter_context(dems.covering(dates[0].name, scenes[0].location))
            surfaces = surfaces or ([survey_surface(dates[0].dem)] if dates[0].dem else [])
            report = _make(scenes, surfaces, loaded, options, job)
        probability, mask, inventory = (folder / name for name in products.FILES)
        return LandslidesResult(folder, report, Raster.open(probability), Raster.open(mask), inventory)

    return for_each(joined(scene, mosaic), out, run)


def _survey(product: Product, options: _Options) -> Scene:
    scene = survey_scene(product, pixel_size=options.pixel_size, offset=options.offset)
    scene.check_shows_slides()
    return scene


def _make(
    scenes: Sequence[Scene], dems: Sequence[Surface], model: LandslideModel, options: _Options, job: Run
) -> dict[str, Any]:
    scene, *before = scenes
    name, working = scene.product.name, scene.working
    location = scene.location.for_output(name, options.resolution)
    view = View(scene.read, working.grid.shape, heights_on(dems, working) if dems else None, working.orientation)
    views = [view]
    for earlier in before:
        if not shared_ground(earlier.location.grid, scene.location.grid):
            raise InputError(
                f"{earlier.product.name} does not overlap {name}. Pass an earlier scene of the same ground."
            )
        # By the nearest pixel, since interpolation would blur the old scars.
        views.append(replace(view, bands=values_on(earlier.read, earlier.working, len(BANDS), working, order=0)))
    warnings = []
    if dems and (share := covered_share(heights_on(dems, small := working.within(256)), small)) < 0.95:
        if not share:
            raise InputError(f"The DEM has no heights inside {name}. Pass one that covers it, or leave out --dem.")
        warnings.append(f"The DEM covers {share:.0%} of the scene. The rest was mapped without slopes.")

    predictions = [Prediction(one, job.blocks(str(number))) for number, one in enumerate(views)]
    for prediction, date in zip(predictions, scenes, strict=True):
        job.wait_for(
            prediction.run(model.network, workers=job.compute), f"{date.product.name}: mapping", len(prediction.lattice)
        )
    probability = (
        products.only_new(predictions[0], predictions[1], options.threshold) if before else predictions[0].read
    )

    outputs = products.Products(scene, dems, location, job.folder)
    figures = outputs.write(probability, options.threshold, options.min_area, job.writer(name))
    if figures["seen_share"] < 0.5 * np.mean(~np.isnan(scene.sample[0])):
        warnings.append(f"Only {figures['seen_share']:.0%} of the scene was seen, for cloud, snow or water.")
    inputs = {label: asdict(SceneInfo.of(date)) for label, date in zip(("scene", "before"), scenes, strict=False)}
    return job.report(
        "landslides",
        outputs.preview(),
        inputs=inputs | {"dems": [asdict(SurfaceInfo.of(dem)) for dem in dems]},
        model=model.source.stamp(),
        options=asdict(options),
        figures=figures,
        warnings=warnings,
    )
