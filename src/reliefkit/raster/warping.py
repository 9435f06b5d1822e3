"""Rasters seen on another raster's grid."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache

import cv2
import numpy as np
import pyproj
from rasterio.crs import CRS

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.raster import datums
from reliefkit.raster.grid import Grid
from reliefkit.raster.imagery import Imagery
from reliefkit.raster.interpolation import sample_affine
from reliefkit.raster.location import Location
from reliefkit.raster.reading import Raster
from reliefkit.raster.resampling import CHUNK, Reader, Resampled, padded
from reliefkit.raster.surface import Surface
from reliefkit.raster.tiling import Window

STRAIGHT = 0.04  # pixels


def to_crs(start: CRS | None, end: CRS | None) -> Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]:
    """From x and y in one CRS to those in another. A missing CRS is taken to be the other."""
    if start is None or end is None or start == end:
        return lambda x, y: (x, y)
    return _transformer(start.to_wkt(), end.to_wkt()).transform


@cache
def _transformer(start: str, end: str) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(pyproj.CRS(start).to_2d(), pyproj.CRS(end).to_2d(), always_xy=True)
    except pyproj.exceptions.ProjError as error:
        names = " to ".join(pyproj.CRS(wkt).name for wkt in (start, end))
        raise InputError(f"There is no way from {names}. Give both inputs a CRS on the Earth.") from error


def pixels_in(source: Grid, target: Grid, points: FloatArray) -> FloatArray:
    """(n, 2) positions (col, row) on `target`, as positions on `source`."""
    x, y = to_crs(target.crs, source.crs)(*(target.transform @ tuple(points.T)))
    with np.errstate(invalid="ignore"):  # a place that the other CRS cannot hold is infinitely far away
        return np.stack(~source.transform @ (x, y), axis=1)


def shared_ground(source: Grid, target: Grid) -> float:
    """The share of `target` that `source` covers."""
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
    outline = pixels_in(target, source, corners.astype(float) * source.shape[::-1]) / target.shape[::-1]
    if not np.isfinite(outline).all():
        return 0.0
    return float(cv2.intersectConvexConvex(corners, outline.astype(np.float32))[0])


def footprint(source: Grid, target: Grid, *, clipped: bool = True) -> Window:
    """The window of `target` around `source`."""
    lattice = np.mgrid[0:1:9j, 0:1:9j].reshape(2, -1).T * source.shape[::-1]
    if not len(there := (there := pixels_in(target, source, lattice))[np.isfinite(there).all(axis=1)]):
        return Window(0, 0, 0, 0)
    (left, top), (right, bottom) = np.floor(there.min(axis=0) + 1e-6), np.ceil(there.max(axis=0) - 1e-6)
    window = Window(*map(int, (top, left, bottom, right)))
    return window.overlap(Window.whole(target.shape)) if clipped else window


def covered_share(read: Reader, location: Location) -> float:
    """The share of a small grid on which `read` has values."""
    return float(np.isfinite(read(Window.whole(location.grid.shape))).mean())


def images_on(images: Sequence[Imagery], target: Location) -> Reader:
    """The images, each stretched to 0 to 1. The first to see a pixel wins."""

    def stretched(imagery: Imagery) -> Reader:
        read = values_on(imagery.photo.read, imagery.location, 3, target)
        return lambda window: imagery.stretch(read(window))

    return _mosaic(list(map(stretched, images)))


def heights_on(surfaces: Sequence[Surface], target: Location) -> Reader:
    """On the target's vertical datum, where both declare one. The first surface that has a pixel wins."""

    def converted(surface: Surface) -> Reader:
        read, crs = values_on(surface.read, surface.location, 1, target, order=3), surface.location.grid.crs
        if not datums.differ(crs, target.grid.crs):
            return read
        return lambda window: read(window) + datums.datum_change_on(crs, target.grid, window)

    return _mosaic(list(map(converted, surfaces)))


def labels_on(raster: Raster, target: Location, like: Grid, band: int = 1) -> Reader:
    """By the nearest pixel. A raster with no georeferencing lies on the grid `like`, if it has its shape."""
    if not raster.grid.is_georeferenced and raster.grid.shape != like.shape:
        raise InputError(f"{raster.name} has no georeferencing, and not the shape of the main input. Give it either.")
    grid = raster.grid if raster.grid.is_georeferenced else like
    return _warped(lambda window: raster.read(window, [band]), grid, 1, target.grid, order=0)


def values_on(read: Reader, source: Location, bands: int, target: Location, *, order: int = 1) -> Reader:
    """Interpolated by lines (`order` 1) or cubics (3), and first averaged if much finer, or detail would alias."""
    rows, cols = (min(target.pixel_size) / size for size in source.pixel_size)
    if max(rows, cols) > 1.4:
        step = max(rows, 1), max(cols, 1)
        read, source = Resampled(read, source.grid.shape, bands, step), source.coarsened(step)
    return _warped(read, source.grid, bands, target.grid, order)


def _mosaic(readers: Sequence[Reader]) -> Reader:
    def read(window: Window) -> FloatArray:
        mosaic = readers[0](window)
        for reader in readers[1:]:
            if (missing := np.isnan(mosaic)).any():
                np.copyto(mosaic, reader(window), where=missing)
        return mosaic

    return read


def _warped(read: Reader, source: Grid, bands: int, target: Grid, order: int) -> Reader:
    within = padded(read, source.shape, bands)

    def warp(window: Window) -> FloatArray:
        rows, cols = window.shape
        corners = np.array([(0, 0), (cols, 0), (0, rows), (cols, rows)], float)
        there = pixels_in(source, target, corners + np.array([window.left, window.top]) + 0.5) - 0.5
        if not (there.max(axis=0) > -1).all() or not (there.min(axis=0) < source.shape[::-1]).all():
            return np.full((bands, rows, cols), np.nan, np.float32)
        # A change of CRS is taken as affine, in parts small enough for that to hold. They also bound memory.
        bend = abs(there[0] + there[3] - there[1] - there[2]).max()
        if max(rows, cols) > 16 and (bend > STRAIGHT or np.ptp(there, axis=0).max() > 2 * CHUNK):
            values = np.empty((bands, rows, cols), np.float32)
            for part in window.blocks(math.ceil(max(rows, cols) / 2)):
                part.cut(values, window)[:] = warp(part)
            return values
        left, top = there[0].round().astype(int).tolist()
        if abs(there - corners - (left, top)).max() < 1e-4:
            return within(Window(top, left, top + rows, left + cols))
        (left, top), (right, bottom) = np.floor([there.min(axis=0), there.max(axis=0)]).astype(int).tolist()
        area = Window(top, left, bottom, right).grown(3)
        steps = (there[1] - there[0]) / cols, (there[2] - there[0]) / rows
        return sample_affine(
            within(area), np.column_stack([*steps, there[0] - (area.left, area.top)]), (rows, cols), order
        )

    return warp
