"""Where a job is given a result folder in place of a file, the layer that is meant."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from reliefkit.api.results import REPORT
from reliefkit.api.sources import folder_of
from reliefkit.arrays import BoolArray
from reliefkit.errors import InputError
from reliefkit.measure.regions import mask_of
from reliefkit.raster.classes import Cover
from reliefkit.raster.location import Location
from reliefkit.raster.mosaic import Bounds, Mosaic, within
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.resampling import Reader
from reliefkit.raster.surface import Surface, survey_surface
from reliefkit.raster.tiling import Window
from reliefkit.raster.units import ZUnit
from reliefkit.raster.vectors import Features, is_vector, read_polygons
from reliefkit.raster.warping import footprint, labels_on, shared_ground, values_on
from reliefkit.raster.writing import CLASSES, DSM, NDSM, SIGMA

SURFACES = (DSM.file, "aligned.tif")


class Inputs(ExitStack):
    """Opens a job's inputs, remembers their files so that no result replaces one, and closes them."""

    def __init__(self, pixel_size: float | None = None, z_unit: ZUnit | None = None) -> None:
        super().__init__()
        self.pixel_size = pixel_size
        self.z_unit = z_unit
        self.files: list[Path] = []
        self.rasters: list[Raster] = []

    def raster(self, source: RasterLike, *layers: str, bounds: Bounds | None = None) -> Raster:
        """The raster itself or, from a folder, the first of these `layers` that it has."""
        if (folder := folder_of(source)) and layers:
            if not (found := [folder / name for name in layers if (folder / name).exists()]):
                raise InputError(f"{folder} holds no {' or '.join(layers)}. Pass a file, or a result that has one.")
            source = found[0]
        raster = self.enter_context(within(Raster.open(source), bounds))
        self.rasters.append(raster)
        self.files += raster.files
        return raster

    def surface(self, source: RasterLike, *layers: str, bounds: Bounds | None = None) -> Surface:
        raster = self.raster(source, *layers or SURFACES, bounds=bounds)
        # Our own results are in metres, whatever --z-unit says of the other input.
        z_unit = None if raster.units[0] and raster.path and (raster.path.parent / REPORT).exists() else self.z_unit
        return survey_surface(raster, pixel_size=self.pixel_size, z_unit=z_unit)

    def sibling(self, surface: Raster, name: str) -> Raster | None:
        """Another layer of the result that a raster belongs to."""
        folder = surface.path and surface.path.parent
        ours = folder and surface.name in (DSM.file, NDSM.file) and (folder / REPORT).exists()
        if not (folder and ours and (folder / name).exists()):
            return None
        layer = self.raster(folder / name)
        # The surface may have been cut to --bounds.
        return Mosaic([layer], name, footprint(surface.grid, layer.grid)) if isinstance(surface, Mosaic) else layer

    def sigma(self, surface: Surface, target: Location) -> Reader | None:
        raster = self.sibling(surface.raster, SIGMA.file)
        return values_on(raster.read, surface.location, 1, target) if raster else None

    def classes(
        self, source: RasterLike | None, main: Surface, target: Location, *, ours: bool = True
    ) -> Reader | None:
        """Land cover from `source`, or else from the result that `main` belongs to. `ours` insists on our ids."""
        raster = self.sibling(main.raster, CLASSES.file) if source is None else self.raster(source, CLASSES.file)
        if raster is None:
            return None
        sample = raster.read(shape=raster.shape_within(512))
        ids = np.unique(sample[~np.isnan(sample)])
        if len(sample) > 1 or (ids % 1).any() or len(ids) > 255 or (ours and not np.isin(ids, list(Cover)).all()):
            known = ", ".join(f"{cover.value} {cover.label}" for cover in Cover)
            raise InputError(f"{raster.name} is not one band of land cover. Its values must be {known}.")
        if raster.grid.is_georeferenced and not shared_ground(raster.grid, target.grid):
            raise InputError(f"{raster.name} does not overlap {main.raster.name}. Check the georeferencing of both.")
        return labels_on(raster, target, main.location.grid)

    def polygons(self, source: str | os.PathLike[str]) -> Features:
        self.files.append(Path(source))
        return read_polygons(Path(source))

    def mask(self, source: RasterLike, like: Location) -> Callable[[Location], Callable[[Window], BoolArray]]:
        """For any grid, the pixels inside a vector file's polygons or where a raster is not zero."""
        if is_vector(source):
            polygons = self.polygons(str(source))
            return lambda location: mask_of(polygons.in_pixels(location.grid))
        raster = self.raster(source, "mask.tif")
        return lambda location: lambda window: np.nan_to_num(labels_on(raster, location, like.grid)(window)[0]) != 0
