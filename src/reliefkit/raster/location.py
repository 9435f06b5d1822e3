"""Where a raster lies, how large its pixels are on the ground, and which way is north."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.raster.grid import Grid
from reliefkit.raster.orientation import Orientation
from reliefkit.raster.reading import MAX_PIXELS, Raster

FINEST, COARSEST = 0.02, 2.0
SLACK = 1.05  # a nominal 2 m is rarely exactly that on the ground


@dataclass(frozen=True)
class Location:
    grid: Grid
    """The grid for results."""
    pixel_size: tuple[float, float]
    """(height, width) of a pixel on the ground, in metres."""
    orientation: Orientation

    @classmethod
    def of(cls, grid: Grid, ground_steps: FloatArray) -> Location:
        height, width = np.linalg.norm(ground_steps, axis=1).tolist()
        return cls(grid, (height, width), Orientation.of(ground_steps))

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


def locate(raster: Raster, pixel_size: float | None) -> Location:
    """`pixel_size`, in metres, overrides what the file says."""
    grid = raster.grid
    if pixel_size is None:
        if not grid.is_georeferenced:
            raise InputError(
                f"{raster.name} has no pixel size, and heights scale with it. "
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
