"""Photographs seen on another raster's grid."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
import pyproj

from reliefkit.arrays import FloatArray
from reliefkit.raster.grid import Grid
from reliefkit.raster.imagery import Imagery
from reliefkit.raster.resampling import Reader, Resampled, padded
from reliefkit.raster.tiling import Window


def pixels_in(source: Grid, target: Grid, points: FloatArray) -> FloatArray:
    """(n, 2) positions (col, row) on `target`, as positions on `source`. A missing CRS is taken to be the other's."""
    x, y = target.transform @ tuple(points.T)
    if source.crs and target.crs and source.crs != target.crs:
        ours, theirs = (pyproj.CRS.from_wkt(crs.to_wkt()).to_2d() for crs in (target.crs, source.crs))
        x, y = pyproj.Transformer.from_crs(ours, theirs, always_xy=True).transform(x, y)
    with np.errstate(invalid="ignore"):  # a place that the other CRS cannot hold is infinitely far away
        return np.stack(~source.transform @ (x, y), axis=1)


def shared_ground(source: Grid, target: Grid) -> float:
    """The share of `target` that `source` covers."""
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
    outline = pixels_in(target, source, corners.astype(float) * source.shape[::-1]) / target.shape[::-1]
    if not np.isfinite(outline).all():
        return 0.0
    return float(cv2.intersectConvexConvex(corners, outline.astype(np.float32))[0])


def warped(images: Sequence[Imagery], grid: Grid, pixel_size: float) -> Reader:
    """The images stretched to 0 to 1 on `grid`, whose pixels are `pixel_size` metres. The first to see a pixel wins."""
    readers = [_warped(imagery, grid, pixel_size) for imagery in images]

    def read(window: Window) -> FloatArray:
        mosaic = np.full((3, *window.shape), np.nan, np.float32)
        for reader in readers:
            if (missing := np.isnan(mosaic)).any():
                np.copyto(mosaic, reader(window), where=missing)
        return mosaic

    return read


def _warped(imagery: Imagery, grid: Grid, pixel_size: float) -> Reader:
    shape, (tall, wide) = imagery.location.grid.shape, imagery.location.pixel_size
    # A finer image is averaged down first, or its detail would alias.
    step = max(pixel_size / tall, 1), max(pixel_size / wide, 1)
    coarse = imagery.location.grid.coarsened(step)
    source = padded(Resampled(imagery.photo.read, shape, 3, step), coarse.shape, 3)

    def read(window: Window) -> FloatArray:
        # Across one window, any change of CRS is affine to well within a pixel.
        rows, cols = window.shape
        corners = np.array([(0, 0), (cols, 0), (0, rows), (cols, rows)], float)
        there = pixels_in(coarse, grid, corners + np.array([window.left, window.top]) + 0.5) - 0.5
        (left, top), (right, bottom) = np.floor([there.min(axis=0), there.max(axis=0)]).astype(int).tolist()
        area = Window(top, left, bottom, right).grown(2)
        if not all(area.overlap(Window.whole(coarse.shape)).shape):
            return np.full((3, rows, cols), np.nan, np.float32)
        matrix = np.column_stack(
            [(there[1] - there[0]) / cols, (there[2] - there[0]) / rows, there[0] - (left, top) + 2]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        bands = imagery.stretch(source(area))
        return np.stack([cv2.warpAffine(band, matrix, (cols, rows), flags=flags) for band in bands])

    return read
