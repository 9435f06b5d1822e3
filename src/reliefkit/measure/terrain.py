"""From a surface model to a terrain model, over a scene of any size."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.measure.ground import Lows, find_ground
from reliefkit.raster.blocks import BlockStore, Workers
from reliefkit.raster.classes import FLAT, Cover
from reliefkit.raster.location import Location
from reliefkit.raster.resampling import Reader, padded
from reliefkit.raster.tiling import Lattice, Window

CELL = 1.75  # metres, about: the ground is sought among the lowest pixels of such cells
WINDOW, OVERLAP = 1280, 256  # cells
TOUCHING = 0.25  # metres. A pixel this near the ground's estimate is ground, and keeps its own height.
BLUNDER = 2.0  # metres below the ground


class Terrain:
    """The ground under `dsm`, found on coarse cells in a scratch folder, and read on the DSM's own pixels."""

    def __init__(self, dsm: Reader, location: Location, classes: Reader | None, folder: Path) -> None:
        # With north at the top, the cells fall on the same ground however the file is stored.
        turn, stored = location.orientation, location.grid.shape
        self.dsm = turn.upright(padded(dsm, stored, 1), stored)
        self.classes = turn.upright(classes, stored) if classes else None
        self.read = turn.as_stored(self._read, stored)
        self.pixel_size = location.pixel_size[:: -1 if turn.transposed else 1]
        size, (rows, cols) = max(CELL, *self.pixel_size), turn.turned(stored)
        self.step = max(round(size / self.pixel_size[0]), 1), max(round(size / self.pixel_size[1]), 1)
        self.shape = -(-rows // self.step[0]), -(-cols // self.step[1])
        self.lattice = Lattice.fitted(self.shape, WINDOW, OVERLAP, 1)
        self._store = BlockStore(folder, self.lattice, 3, "float32")

    def run(self, workers: Workers) -> Iterator[Window]:
        """Compute every window, yielding each as it is stored."""
        return self._store.fill(self._find, workers)

    def _read(self, window: Window) -> FloatArray:
        """The ground, and the height above it. Both are NaN where the DSM is."""
        (tall, wide), around = self.step, window.grown(2)
        cells = Window(
            around.top // tall, around.left // wide, -(-around.bottom // tall), -(-around.right // wide)
        ).grown(2)
        inside = cells.overlap(Window.whole(self.shape))
        *sums, weight = self._store.read(inside)
        edges = (
            (inside.top - cells.top, cells.bottom - inside.bottom),
            (inside.left - cells.left, cells.right - inside.right),
        )
        ground, seen = (total / np.where(weight > 0, weight, np.nan) for total in sums)
        ground, seen = (
            around.cut(cv2.resize(layer, None, fx=wide, fy=tall), self._pixels(cells))
            for layer in (np.pad(ground, edges, "reflect", reflect_type="odd"), np.pad(seen, edges, "edge"))
        )
        dsm = self.dsm(around)[0]
        above = dsm - ground
        # Ditches and kerbs are finer than the cells.
        touching = ((above < TOUCHING) & (above > -BLUNDER) & (seen > 0.3)).astype(np.float32)
        total, count = (cv2.GaussianBlur(of, (3, 3), 0.6) for of in (np.where(touching > 0, above, 0), touching))
        ground = ground + total / np.maximum(count, 0.5)
        ground = window.cut(np.where(above < -BLUNDER, ground, np.minimum(ground, dsm)), around)
        return np.stack([ground, np.maximum(window.cut(dsm, around) - ground, 0)])

    def _pixels(self, cells: Window) -> Window:
        return Window(*(edge * by for edge, by in zip(cells, self.step * 2, strict=True)))

    def _find(self, window: Window) -> FloatArray | None:
        inside = window.overlap(Window.whole(self.shape))
        layers = np.empty((4, *inside.shape), np.float32)
        for cells in inside.blocks(max(1024 // max(self.step), 1)):
            cells.cut(layers, inside)[:] = self._lowest(cells)
        heights, down, across, cover = layers
        if np.isnan(heights).all():
            return None
        cell = float(np.mean(np.multiply(self.step, self.pixel_size)))
        # Land cover is least sure at its borders.
        flat = cv2.erode(np.isin(cover, FLAT).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
        ground, seen = find_ground(Lows(heights, down, across, cell), flat, cover == Cover.BUILDING)
        block = np.zeros((3, *window.shape), np.float32)
        inside.cut(block, window)[:] = ground, seen, np.ones_like(ground)
        return block

    def _lowest(self, cells: Window) -> list[FloatArray]:
        """Each cell's lowest pixel: its height, its metres down and across from the centre, and its class."""
        (rows, cols), (tall, wide), pixels = cells.shape, self.step, self._pixels(cells)

        def by_cell(values: FloatArray) -> FloatArray:
            return values.reshape(rows, tall, cols, wide).swapaxes(1, 2).reshape(rows, cols, -1)

        heights = by_cell(self.dsm(pixels)[0])
        at = np.fmin(heights, np.float32(np.inf)).argmin(axis=2)

        def picked(values: FloatArray) -> FloatArray:
            return np.take_along_axis(values, at[..., None], 2)[..., 0]

        down, across = (
            (index - (count - 1) / 2) * size
            for index, count, size in zip(np.divmod(at, wide), self.step, self.pixel_size, strict=True)
        )
        cover = picked(by_cell(self.classes(pixels)[0])) if self.classes else np.full(at.shape, np.nan)
        return [picked(heights), down, across, cover]
