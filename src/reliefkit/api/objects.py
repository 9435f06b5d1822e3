"""`objects`: buildings, trees and water, as vectors and as a 3D city model."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from reliefkit.api.info import SurfaceInfo
from reliefkit.api.inputs import Inputs
from reliefkit.api.options import check_options
from reliefkit.api.results import Progress, Result, Run, result_folder
from reliefkit.errors import InputError
from reliefkit.measure.cityjson import write_cityjson
from reliefkit.measure.objects import BUILDING_COLUMNS, Objects
from reliefkit.measure.regions import mask_of
from reliefkit.raster.mosaic import Bounds
from reliefkit.raster.reading import RasterLike
from reliefkit.raster.surface import Surface
from reliefkit.raster.tiling import Window
from reliefkit.raster.units import ZUnit
from reliefkit.raster.vectors import Features, write_features
from reliefkit.raster.warping import heights_on
from reliefkit.raster.writing import DTM, NDSM
from reliefkit.viewer.preview import SIDE, Sheet, dots, hillshade

OBJECTS, CITY = "objects.gpkg", "buildings.city.json"
WORKING_SIZE = 0.5  # metres. Finer pixels show tiles and twigs, and hide the shapes of roofs and crowns.


@dataclass(frozen=True)
class ObjectsResult(Result):
    objects: Path
    city: Path


def objects(
    ndsm: RasterLike,
    out: str | os.PathLike[str],
    *,
    classes: RasterLike | None = None,
    footprints: str | os.PathLike[str] | None = None,
    pixel_size: float | None = None,
    z_unit: ZUnit | None = None,
    bounds: Bounds | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> ObjectsResult:
    """Write `objects.gpkg` and `buildings.city.json` from heights above ground, or a result folder that has them.

    Buildings that touch come out as one: pass `footprints`, a file of polygons, to measure each. Without `classes`,
    roofs are told from crowns by their flatness, which needs a LiDAR or a sharp drone survey.
    """
    check_options(workers)
    folder = Path(out)
    with Inputs(pixel_size, z_unit) as inputs:
        surface = inputs.surface(ndsm, NDSM.file, bounds=bounds)
        _check_above_ground(surface)
        location = surface.location
        location = location.at(WORKING_SIZE) if max(location.pixel_size) < 0.8 * WORKING_SIZE else location
        ground = inputs.sibling(surface.raster, DTM.file)
        layers = (
            heights_on([surface], location),
            inputs.classes(classes, surface, location),
            inputs.sigma(surface, location),
            heights_on([inputs.surface(ground)], location) if ground else None,
        )
        given = None if footprints is None else inputs.polygons(footprints)
        with result_folder(folder, [OBJECTS, CITY], inputs.files, overwrite, workers, progress) as job:
            report = _make(surface, Objects(location, *layers, job.workers), given, job)
    return ObjectsResult(folder, report, folder / OBJECTS, folder / CITY)


def _check_above_ground(surface: Surface) -> None:
    surface.location.check_shows_buildings(surface.raster.name)
    # The ground of an nDSM is at zero wherever it shows, and a closed canopy is not much higher than this.
    if not -5 < np.nanpercentile(surface.sample, 2) < 15:
        raise InputError(
            f"{surface.raster.name} holds elevations, not heights above ground. "
            "Run `reliefkit terrain` on it, and pass the folder that it writes."
        )


def _make(surface: Surface, finder: Objects, given: Features | None, job: Run) -> dict[str, Any]:
    buildings = finder.buildings() if given is None else finder.heights_of(given)
    # Ours are the last columns, whatever the user's own are called.
    ours = dict(zip(BUILDING_COLUMNS, list(buildings.attributes.values())[-len(BUILDING_COLUMNS) :], strict=True))
    unmeasured = int(np.isnan(ours["height_m"]).sum())
    if unmeasured and unmeasured == len(buildings):
        raise InputError(f"No footprint lies on {surface.raster.name}. Check the CRS of both.")
    trees, water = finder.trees(buildings, *([] if given is None else [finder.buildings()])), finder.water()
    for layer, features, kind in (
        ("buildings", buildings, "MultiPolygon"),
        ("trees", trees, "Point"),
        ("water", water, "MultiPolygon"),
    ):
        write_features(job.folder / OBJECTS, layer, features, kind)
    write_cityjson(job.folder / CITY, buildings.to(finder.location.grid.crs), ours["height_m"], ours["ground_m"])

    small = surface.location.within(SIDE)
    sheet, whole = Sheet(small), Window.whole(small.grid.shape)
    relief = hillshade(heights_on([surface], small)(whole)[0], small) / 255
    sheet.photo("Buildings", relief, outlined=mask_of(buildings.in_pixels(small.grid))(whole))
    cols, rows = ~small.grid.transform @ tuple(shapely.get_coordinates(trees.geometries).T)
    sheet.ramp("Trees", dots(rows, cols, trees.attributes["height_m"], small))
    return job.report(
        "objects",
        sheet,
        inputs={"ndsm": asdict(SurfaceInfo.of(surface))},
        options={"classes": finder.classes is not None, "footprints": given is not None},
        figures={
            "buildings": len(buildings),
            "building_volume_m3": round(float(np.nansum(ours["volume_m3"]))),
            "trees": len(trees),
            "water_area_m2": round(float(water.attributes["area_m2"].sum())),
        },
        warnings=[f"{unmeasured} footprints lie where there are no heights."] * bool(unmeasured),
    )
