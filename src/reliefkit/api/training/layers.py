"""The files that lie beside a site's main one, read on its grid: rasters, polygons and point clouds."""

from __future__ import annotations

import glob
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

import reliefkit
from reliefkit.arrays import Array, FloatArray
from reliefkit.errors import InputError
from reliefkit.measure.regions import mask_of
from reliefkit.raster.classes import Cover
from reliefkit.raster.datums import vertical_unit
from reliefkit.raster.imagery import Imagery, survey
from reliefkit.raster.location import Location
from reliefkit.raster.reading import ENDINGS, Raster
from reliefkit.raster.resampling import Reader
from reliefkit.raster.surface import Surface, survey_surface
from reliefkit.raster.tiling import Window
from reliefkit.raster.units import ZUnit
from reliefkit.raster.vectors import Features, is_vector, read_polygons
from reliefkit.raster.warping import labels_on, shared_ground, values_on

CLOUDS = (".las", ".laz")
MAPPED_BEYOND = 32  # pixels past an inventory's outermost slides
log = logging.getLogger(__name__)


def beside(stem: Path, *layers: str) -> Path | None:
    """The file or folder `<stem>_<layer>`, for the first of these layers that there is."""
    for layer in layers:
        paths = stem.parent.glob(f"{glob.escape(stem.name)}_{layer}*")
        named = [path for path in paths if path.name.partition(f"{stem.name}_{layer}")[2][:1] in ("", ".")]
        found = [p for p in named if p.suffix.lower() in (*ENDINGS, *CLOUDS) or p.is_dir() or is_vector(p)]
        # GDAL and QGIS keep sidecars, such as x.tif.json, beside a file.
        if len(found := [path for path in found if path.with_suffix("") not in found]) > 1:
            raise InputError(f"Both {found[0].name} and {found[1].name} are {stem.name}'s {layer}. Keep only one.")
        if found:
            return found[0]
    return None


class Layers(ExitStack):
    """Opens one site's files, checks that they show its ground, and closes them."""

    def __init__(self, main: Path, z_unit: ZUnit | None, scratch: Path) -> None:
        super().__init__()
        self.main, self.z_unit, self.scratch = main, z_unit, scratch
        self.unit_is_known = True

    def raster(self, path: Path) -> Raster:
        return self.enter_context(Raster.open(path))

    def surface(self, path: Path, like: Location | None = None, *, z_unit: ZUnit | None = None) -> Surface:
        raster = self._overlapping(path, like) if like else self.raster(path)
        # What a file says of itself stands: --z-unit is one answer for a folder of many.
        declared = bool(raster.units[0] or vertical_unit(raster.grid.crs))
        self.unit_is_known &= declared or self.z_unit is not None
        unit = None if declared else z_unit or self.z_unit
        if like and not raster.grid.is_georeferenced:
            return replace(survey_surface(raster, pixel_size=max(like.pixel_size), z_unit=unit), location=like)
        return survey_surface(raster, z_unit=unit)

    def image(self, path: Path, like: Location) -> Imagery:
        if (raster := self._overlapping(path, like)).grid.is_georeferenced:
            return survey(raster)
        return replace(survey(raster, pixel_size=max(like.pixel_size)), location=like)

    def lidar(self, path: Path, like: Location, *, above_ground: bool) -> Surface:
        """From a DSM, a point cloud or a folder of clouds. Where no ground is classed, it is found."""
        folder = self.scratch / path.name
        if path.is_dir() or path.suffix.lower() in CLOUDS:
            if not folder.exists():
                log.info("Gridding %s", path.name)
                reliefkit.grid(path, folder, z_unit=self.z_unit)
            path = folder / ("ndsm.tif" if above_ground and (folder / "ndsm.tif").exists() else "dsm.tif")
        if above_ground and path != folder / "ndsm.tif":
            log.info("Finding the ground under %s", folder.name)
            surface = self.surface(path, like)
            unit: ZUnit | None = None if surface.unit == 1 else self.z_unit
            path = reliefkit.terrain(path, folder / "terrain", z_unit=unit, overwrite=True).folder / "ndsm.tif"
        return self.surface(path, like)

    def classes(self, path: Path, like: Location, target: Location) -> Reader:
        """Polygons need a `class` column of ids or names, and leave the ground between them unlabelled."""
        if not is_vector(path):
            return self._labels(path, like, target)
        features = self._polygons(path, target)
        ids, outlines = _class_ids(features, path.name), features.in_pixels(target.grid)
        # The smaller class is drawn last, so that houses show on a lawn.
        order = sorted(set(ids.tolist()), key=lambda id_: -np.nanmean(shapely.area(outlines[ids == id_])))
        masks = {id_: mask_of(outlines[ids == id_]) for id_ in order}

        def read(window: Window) -> FloatArray:
            values = np.full((1, *window.shape), np.nan, np.float32)
            for id_, inside in masks.items():
                values[0, inside(window)] = id_
            return values

        return read

    def mask(self, path: Path, area: Path | None, like: Location, target: Location) -> Reader:
        """An inventory says nothing of ground outside the `area` mapped, which by default is its bounding box."""
        if not is_vector(path):
            read = self._labels(path, like, target)
            return lambda window: np.minimum(read(window), 1)
        slides = self._polygons(path, target).in_pixels(target.grid)
        box = shapely.box(*shapely.total_bounds(slides)).buffer(MAPPED_BEYOND, join_style="mitre")
        inside = mask_of(slides)
        mapped = mask_of(self._polygons(area, target).in_pixels(target.grid) if area else np.array([box]))
        return lambda window: np.where(mapped(window), inside(window), np.nan)[None].astype(np.float32)

    def _labels(self, path: Path, like: Location, target: Location) -> Reader:
        raster = self._overlapping(path, like)
        if len(raster.names) > 1:
            raise InputError(f"{path.name} has {len(raster.names)} bands. Save labels as one band of ids, not colours.")
        return labels_on(raster, target, like.grid)

    def _overlapping(self, path: Path, like: Location) -> Raster:
        raster = self.raster(path)
        if not (
            shared_ground(raster.grid, like.grid)
            if raster.grid.is_georeferenced
            else raster.grid.shape == like.grid.shape
        ):
            raise self.apart(path.parent if path.is_relative_to(self.scratch) else path)
        return raster

    def _polygons(self, path: Path, target: Location) -> Features:
        features, (rows, cols) = read_polygons(path), target.grid.shape
        if not shapely.intersects(features.in_pixels(target.grid), shapely.box(0, 0, cols, rows)).any():
            raise self.apart(path)
        return features

    def apart(self, path: Path) -> InputError:
        return InputError(f"{path.name} does not overlap {self.main.name}. Check the CRS and georeferencing of both.")


def heights(surface: Surface, target: Location) -> Reader:
    """By lines, since cubics would overshoot at walls."""
    return values_on(surface.read, surface.location, 1, target)


def _class_ids(features: Features, name: str) -> Array:
    columns: Sequence[Array] = [values for column, values in features.attributes.items() if column.lower() == "class"]
    if not columns:
        raise InputError(f"{name} has no column called class. Add one, with ids or names such as building and tree.")
    by_name = {cover.label: cover.value for cover in Cover} | {"none": Cover.UNLABELLED, "": Cover.UNLABELLED}
    words = [str(value).strip().lower().replace("_", " ").removesuffix(".0") for value in columns[0].tolist()]
    if unknown := sorted({word for word in words if word not in by_name and not word.isdecimal()}):
        raise InputError(f"{name} holds the class {unknown[0]!r}. Use ids, or {', '.join(c.label for c in Cover)}.")
    return np.array([int(by_name.get(word, word)) for word in words])
