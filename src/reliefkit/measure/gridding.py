"""From points sorted into blocks to rasters: the surface, the ground, colour and land cover."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from reliefkit.arrays import Array, FloatArray
from reliefkit.measure.clouds import SIDE, Bins
from reliefkit.measure.spanning import spanned
from reliefkit.raster.blocks import BlockStore, map_windows
from reliefkit.raster.classes import Cover
from reliefkit.raster.filters import square
from reliefkit.raster.tiling import Lattice, Window
from reliefkit.raster.writing import CLASSES, DSM, DTM, NDSM, RGB, rounded

Statistic = Literal["max", "median"]

SMALL_HOLE = 5  # cells across
GROUND = (2, 8, 9, 11)  # ASPRS: ground, its key points, water and roads
_COVER = np.full(256, Cover.UNLABELLED, np.uint8)
_COVER[[2, 8, 3, 4, 5, 6]] = [*[Cover.GROUND] * 2, *[Cover.LOW_VEGETATION] * 2, Cover.TREE, Cover.BUILDING]
_COVER[[9, 10, 11, 17]] = [Cover.WATER, *[Cover.ROAD] * 3]
_TOP, _GROUND, _CLASS, _COLOUR = 0, 1, 2, slice(3, 6)


class Gridding:
    def __init__(self, bins: Bins, statistic: Statistic, folder: Path) -> None:
        self.bins, self.statistic, self.folder = bins, statistic, folder
        self.grid, self._area = bins.layout()
        self.has_ground = bool(bins.class_counts[2])
        # Where only the ground is classed, the rest would all be unlabelled.
        self.has_classes = bool(bins.class_counts[3:7].any())
        self.layers = [
            DSM,
            *[DTM, NDSM] * self.has_ground,
            *[RGB] * bool(bins.brightest),
            *[CLASSES] * self.has_classes,
        ]
        self._lattice = Lattice.fitted(self.grid.shape, 2048, 256, 1)
        self._ground = BlockStore(folder, self._lattice, 2, "float32")

    def __len__(self) -> int:
        return len(self.bins.blocks) + len(self._lattice) * self.has_ground

    def run(self, workers: int) -> Iterator[object]:
        """Reduce every block to its cells, and then span the ground. Yields `len(self)` times."""
        blocks = (Window(row * SIDE, col * SIDE, (row + 1) * SIDE, (col + 1) * SIDE) for row, col in self.bins.blocks)
        yield from map_windows(self._reduce, blocks, workers)
        yield from self._ground.fill(self._span, workers) if self.has_ground else ()

    def read(self, window: Window) -> list[Array]:
        """An array for each of `layers`."""
        around = window.grown(SMALL_HOLE)
        cells = self._cells(around, slice(None))
        empty = np.isnan(cells[_TOP])
        if (
            holes := empty & (cv2.morphologyEx((~empty).view(np.uint8), cv2.MORPH_CLOSE, square(SMALL_HOLE)) > 0)
        ).any():
            # From the nearest cell, since a mean across a wall is neither roof nor ground.
            _, nearest = cv2.distanceTransformWithLabels(
                empty.view(np.uint8), cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL
            )
            flat = cells.reshape(len(cells), -1)
            flat[:, np.flatnonzero(holes)] = flat[:, np.flatnonzero(~empty)[nearest[holes] - 1]]
        cells = window.cut(cells, around)
        layers = {DSM.file: (dsm := rounded(cells[_TOP]))}
        if self.has_ground:
            total, weight = self._ground.read(window)
            dtm = np.minimum(rounded(total / np.where(weight > 0, weight, np.nan)), dsm)
            layers |= {DTM.file: dtm, NDSM.file: dsm - dtm}
        if self.bins.brightest:
            # The format asks for 16-bit colour, and many files hold 8.
            layers[RGB.file] = np.maximum(cells[_COLOUR] / (256 if self.bins.brightest > 255 else 1), 1)
        if self.has_classes:
            layers[CLASSES.file] = cells[_CLASS]
        return [layers[layer.file] for layer in self.layers]

    def _reduce(self, block: Window) -> None:
        points = self.bins.take((block.top // SIDE, block.left // SIDE))
        cell, z = points["cell"].astype(np.intp), np.ascontiguousarray(points["z"])
        cells = np.full((6 if self.bins.brightest else 3, SIDE * SIDE), np.nan, np.float32)
        np.fmax.at(cells[_TOP], cell, z)
        highest = np.flatnonzero(z == cells[_TOP][cell])
        if self.has_classes:
            cells[_CLASS, cell[highest]] = _COVER[points["class"][highest]]
        if self.bins.brightest:
            cells[_COLOUR, cell[highest]] = points["colour"][highest].T
        on_ground = np.isin(points["class"], GROUND)
        counts, sums = (np.bincount(cell[on_ground], of, SIDE * SIDE) for of in (None, z[on_ground]))
        cells[_GROUND] = sums / np.where(counts, counts, np.nan)
        if self.statistic == "median":
            cell, z = cell[points["first"]], z[points["first"]]
            z, (at, starts, counts) = z[np.lexsort((z, cell))], np.unique(np.sort(cell), True, return_counts=True)
            cells[_TOP, at] = (z[starts + (counts - 1) // 2] + z[starts + counts // 2]) / 2
        np.save(self._path(block), cells.reshape(-1, SIDE, SIDE))

    def _span(self, window: Window) -> FloatArray | None:
        ground = self._cells(window, slice(_GROUND, _GROUND + 1))[0]
        return None if np.isnan(ground).all() else np.stack([spanned(ground), np.ones_like(ground)])

    def _cells(self, window: Window, bands: slice) -> FloatArray:
        area = Window(*np.add(window, self._area[:2] * 2).tolist())
        values = np.full((len(range(6 if self.bins.brightest else 3)[bands]), *window.shape), np.nan, np.float32)
        for row, col in product(*(range(start // SIDE, (stop - 1) // SIDE + 1) for start, stop in area.ranges)):
            if (row, col) in self.bins.blocks:
                block = Window(row * SIDE, col * SIDE, (row + 1) * SIDE, (col + 1) * SIDE)
                shared = block.overlap(area)
                shared.cut(values, area)[:] = shared.cut(np.load(self._path(block), mmap_mode="r")[bands], block)
        return values

    def _path(self, block: Window) -> Path:
        return self.folder / f"cells_{block.top}_{block.left}.npy"
