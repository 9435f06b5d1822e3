"""From masks to polygons and back, a block at a time. Geometries here are in pixels: (col, row)."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import shapely
from affine import Affine
from rasterio import features
from rasterio.errors import NotGeoreferencedWarning

from reliefkit.arrays import Array, BoolArray
from reliefkit.raster.blocks import map_windows
from reliefkit.raster.tiling import Shape, Window

Mask = Callable[[Window], BoolArray]

BLOCK = 1024

# rasterio silences this itself, but in a way that fails when threads trace at once.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio.features")


def outlines(mask: Mask, shape: Shape, workers: int = 1) -> Array:
    """One geometry for each group of pixels that touch, if only at a corner, whatever blocks it crosses."""
    from scipy import sparse  # slow to import, and most jobs trace nothing
    from scipy.sparse import csgraph

    def trace(window: Window) -> list[shapely.Geometry]:
        inside = mask(window)
        traced = features.shapes(inside.astype(np.uint8), inside, transform=_placing(window)) if inside.any() else ()
        return [
            shapely.polygons(rings[0], list(map(shapely.linearrings, rings[1:])) or None)
            for rings in (o["coordinates"] for o, _ in traced)
        ]

    blocks = map_windows(trace, Window.whole(shape).blocks(BLOCK), workers)
    parts = np.array([part for _, found in blocks for part in found], object)
    if not len(parts):
        return parts
    first, second = shapely.STRtree(parts).query(parts, "intersects")
    _, groups = csgraph.connected_components(sparse.coo_array((np.ones(len(first)), (first, second))), directed=False)
    members = np.split(parts[groups.argsort(kind="stable")], np.cumsum(np.bincount(groups))[:-1])
    return np.array(
        [its[0] if len(its) == 1 else shapely.simplify(shapely.union_all(its), 0) for its in members], object
    )


def mask_of(geometries: Array) -> Mask:
    """True at the pixels whose centres the geometries cover."""
    tree = shapely.STRtree(geometries)

    def mask(window: Window) -> BoolArray:
        near = geometries[tree.query(shapely.box(window.left, window.top, window.right, window.bottom))]
        return _covered(near, window)

    return mask


def pixels_of(geometry: shapely.Geometry | None, shape: Shape) -> Iterator[tuple[Window, BoolArray]]:
    """Windows over a geometry, and the pixels that it covers in each."""
    if geometry is None or not np.isfinite(geometry.bounds).all():
        return
    left, top, right, bottom = geometry.bounds
    box = Window(*np.floor([top, left]).astype(int).tolist(), *np.ceil([bottom, right]).astype(int).tolist())
    shapely.prepare(geometry)
    for window in box.overlap(Window.whole(shape)).blocks(BLOCK):
        if window.shape[0] * window.shape[1] > 2000:
            inside = _covered(np.array([geometry]), window)
        else:  # GDAL takes longer to start than this takes in all
            rows, cols = np.ogrid[window.top : window.bottom, window.left : window.right]
            inside = shapely.contains_xy(geometry, cols + 0.5, rows + 0.5)
        if inside.any():
            yield window, inside


def _covered(geometries: Array, window: Window) -> BoolArray:
    if not len(geometries):
        return np.zeros(window.shape, bool)
    return np.asarray(features.rasterize(geometries, window.shape, transform=_placing(window), dtype="uint8") > 0)


def _placing(window: Window) -> Affine:
    return Affine(1, 0, window.left, 0, 1, window.top)
