"""What the viewer and the mesh export show: surfaces, layers and objects, each readable on any grid."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from reliefkit.arrays import Array, FloatArray
from reliefkit.raster import datums
from reliefkit.raster.location import Location
from reliefkit.raster.surface import Surface
from reliefkit.raster.tiling import Shape, Window
from reliefkit.raster.vectors import Features
from reliefkit.raster.warping import values_on
from reliefkit.viewer.ramps import VIRIDIS

Source = Callable[[Location], FloatArray]
"""Gives (bands, rows, cols) values over the whole of any small grid, with NaN for nodata."""


@dataclass(frozen=True)
class Drape:
    """Values to colour a surface by: along a ramp, or by class if it has `classes`."""

    name: str
    source: Source
    unit: str = "m"
    ramp: Array = field(default_factory=lambda: VIRIDIS)
    span: tuple[float, float] | None = None
    signed: bool = False
    classes: dict[int, tuple[str, tuple[int, int, int]]] | None = None


@dataclass
class Scene:
    title: str
    location: Location
    surfaces: dict[str, Source]
    """The first is shown, and the others may be swiped against it."""
    photo: Source | None = None
    """Red, green and blue, in 0 to 1."""
    drapes: list[Drape] = field(default_factory=list)
    objects: dict[str, Features] = field(default_factory=dict)
    first: str | None = None
    """The drape to open with, if not the photo."""

    @property
    def surface(self) -> Source:
        return next(iter(self.surfaces.values()))


def source_of(read: Callable[[Window, Shape], FloatArray], own: Location, bands: int = 1, order: int = 1) -> Source:
    """`read` picks a window's pixels to fill a shape, which in a COG comes from its overviews."""

    def source(target: Location) -> FloatArray:
        shrink = 2 ** max(math.floor(math.log2(min(target.pixel_size) / max(own.pixel_size)) + 0.01), 0)
        level = own.coarsened((shrink, shrink))

        def picked(window: Window) -> FloatArray:
            return read(Window(*(shrink * edge for edge in window)).overlap(Window.whole(own.grid.shape)), window.shape)

        return values_on(picked, level, bands, target, order=order)(Window.whole(target.grid.shape))

    return source


def heights_of(surface: Surface) -> Source:
    source, crs = source_of(surface.read, surface.location, order=3), surface.location.grid.crs

    def converted(target: Location) -> FloatArray:
        if not datums.differ(crs, target.grid.crs):
            return source(target)
        return source(target) + datums.datum_change_on(crs, target.grid, Window.whole(target.grid.shape))

    return converted


def summed(first: Source, second: Source) -> Source:
    return lambda target: first(target) + second(target)


def mosaic(sources: Sequence[Source]) -> Source:
    return lambda target: reduce(lambda top, under: np.where(np.isnan(top), under, top), (s(target) for s in sources))


def as_picture(colours: FloatArray) -> Array:
    """(rows, cols, 3) bytes from a photo's colours, with grey for nodata."""
    return np.ascontiguousarray((255 * np.nan_to_num(colours, nan=0.6).clip(0, 1)).astype(np.uint8).transpose(1, 2, 0))
