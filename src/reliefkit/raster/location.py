"""Where a raster lies, how large its pixels are on the ground, and which way is north."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.raster.grid import Grid
from reliefkit.raster.orientation import Orientation
from reliefkit.raster.reading import MAX_PIXELS, Raster
from reliefkit.raster.tiling import Window

FINEST, COARSEST = 0.02, 2.0
SLACK = 1.05  # a nominal 2 m is rarely exactly that on the ground


@dataclass(frozen=True)
class Location:
    grid: Grid
    """The grid for results."""
    pixel_size: tuple[float, float]
    """(height, width) of a pixel on the ground, in metres."""
    orientation: Orientation
    ground_steps: tuple[tuple[float, ...], ...]
    """Metres (east, north) in a step down a column, and in one along a row."""

    @classmethod
    def of(cls, grid: Grid, ground_steps: FloatArray) -> Location:
        height, width = np.linalg.norm(ground_steps, axis=1).tolist()
        return cls(grid, (height, width), Orientation.of(ground_steps), tuple(map(tuple, ground_steps.tolist())))

    def coarsened(self, step: tuple[float, float]) -> Location:
        """The same ground on pixels that are `step` (rows, cols) of these."""
        return Location.of(self.grid.coarsened(step), np.array(self.ground_steps) * np.array(step)[:, None])

    def at(self, metres: float) -> Location:
        """The same ground on square pixels of this size."""
        return self.coarsened((metres / self.pixel_size[0], metres / self.pixel_size[1]))

    def within(self, side: int) -> Location:
        """The same ground, on coarser pixels if need be, until neither side has more than `side`."""
        shrink = max(max(self.grid.shape) / side, 1)
        return self.coarsened((shrink, shrink))

    def cut(self, window: Window) -> Location:
        transform = self.grid.transform @ Affine.translation(window.left, window.top)
        return replace(self, grid=replace(self.grid, shape=window.shape, transform=transform))

    def moved(self, east: float, north: float) -> Location:
        """The same pixels, over ground that is this many metres away."""
        down, across = np.linalg.solve(np.transpose(self.ground_steps), (east, north))
        return replace(self, grid=replace(self.grid, transform=self.grid.transform @ Affine.translation(across, down)))

    def with_crs(self, crs: CRS | None) -> Location:
        """For another vertical datum."""
        return replace(self, grid=replace(self.grid, crs=crs))

    def metres_from(self, point: tuple[float, float], window: Window) -> tuple[FloatArray, FloatArray]:
        """How far east and north of a point in the CRS each pixel's centre is."""
        (col, row), (down, across) = ~self.grid.transform @ point, self.ground_steps
        rows, cols = np.arange(*window.ranges[0])[:, None] + 0.5 - row, np.arange(*window.ranges[1]) + 0.5 - col
        return rows * down[0] + cols * across[0], rows * down[1] + cols * across[1]

    @property
    def pixel_area(self) -> float:
        return abs(float(np.linalg.det(self.ground_steps)))

    @property
    def extent(self) -> tuple[float, float]:
        """Metres down the rows and across the columns."""
        return self.grid.shape[0] * self.pixel_size[0], self.grid.shape[1] * self.pixel_size[1]

    @property
    def aspect(self) -> float:
        """Width over height, with north at the top."""
        tall, wide = self.extent
        return tall / wide if self.orientation.transposed else wide / tall

    def check_shows_buildings(self, name: str) -> None:
        finest, coarsest = sorted(self.pixel_size)
        if coarsest > COARSEST * SLACK:
            raise InputError(
                f"{name} has {coarsest:.3g} m pixels, too coarse to show buildings and trees. "
                f"Use a raster of {COARSEST:g} m or finer, or pass --pixel-size if the file is wrong about it."
            )
        if finest < FINEST / 4:
            raise InputError(
                f"{name} has pixels of {finest:.3g} m, too fine for overhead data. "
                "If its coordinates are degrees, assign its CRS; otherwise pass --pixel-size in metres."
            )

    def output_step(self, name: str, resolution: float | None) -> tuple[float, float]:
        """How many of these pixels an output pixel spans, down and across."""
        step = (1, 1) if resolution is None else (resolution / self.pixel_size[0], resolution / self.pixel_size[1])
        if math.prod(self.grid.coarsened(step).shape) > MAX_PIXELS:
            raise InputError(f"{name} would exceed 100 gigapixels at that --resolution. Pass a coarser one.")
        return step

    def for_output(self, name: str, resolution: float | None) -> Location:
        return self.coarsened(self.output_step(name, resolution))


def locate(raster: Raster, pixel_size: float | None) -> Location:
    """`pixel_size`, in metres, overrides what the file says."""
    grid = raster.grid
    if pixel_size is None:
        if not grid.is_georeferenced:
            raise InputError(
                f"{raster.name} has no pixel size, and results scale with it. "
                "Pass --pixel-size in metres, e.g. --pixel-size 0.5."
            )
        if not np.isfinite(steps := grid.ground_steps()).all():
            raise InputError(
                f"{raster.name} has coordinates that cannot be in its CRS. "
                "Assign the right CRS, or pass --pixel-size in metres."
            )
        return Location.of(grid, steps)
    if not 0 < pixel_size < math.inf:
        raise InputError(f"--pixel-size is {pixel_size}. Pass a positive number of metres, e.g. --pixel-size 0.5.")
    grid = grid if grid.is_georeferenced else Grid.north_up(grid.shape, pixel_size)
    directions = replace(grid, crs=None).ground_steps()
    return Location.of(grid, pixel_size * directions / np.linalg.norm(directions, axis=1, keepdims=True))
