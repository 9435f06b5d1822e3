"""Rasters seen as one on a grid that they share: adjoining tiles, or a part of one file."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from affine import Affine

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.raster.bands import alpha_band
from reliefkit.raster.reading import Raster
from reliefkit.raster.tiling import Shape, Window

type Bounds = str | Sequence[float]
"""Left, bottom, right and top, in the input's CRS."""

MOST_OPEN = 32  # files
MISFIT = 0.1  # pixels


class Mosaic(Raster):
    """The first tile that has a pixel wins."""

    def __init__(self, tiles: Sequence[Raster], name: str, area: Window | None = None) -> None:
        """`area` is in the pixels of the first tile, and by default takes in all of them."""
        first = tiles[0]
        about = {key: value for key, value in vars(first).items() if not key.startswith("_")}
        self.__setstate__(about | {"name": name, "path": first.path if area else None, "_memory": None})
        self.files = tuple(file for tile in tiles for file in tile.files)
        places = np.array([_place(tile, first) for tile in tiles])
        area = area or Window(*places[:, :2].min(axis=0).tolist(), *places[:, 2:].max(axis=0).tolist())
        transform = first.grid.transform @ Affine.translation(area.left, area.top)
        self.grid = replace(first.grid, shape=area.shape, transform=transform)
        self._tiles, self._places = list(tiles), places - area[:2] * 2
        self._recent: deque[Raster] = deque()
        self._alpha = alpha_band(first) if len(tiles) > 1 else None
        self.check_size()

    @property
    def stamp(self) -> object:
        return [tile.stamp for tile in self._tiles], self._places.tolist(), self.grid.shape

    def read_stored(self, window: Window | None, bands: Sequence[int], shape: Shape | None) -> FloatArray:
        window = window or Window.whole(self.grid.shape)
        values = np.full((len(bands), *(shape or window.shape)), np.nan, np.float32)
        scale = np.tile(np.divide(values.shape[1:], window.shape), 2)
        touched = (self._places[:, :2] < window[2:]).all(axis=1) & (self._places[:, 2:] > window[:2]).all(axis=1)
        for index in np.flatnonzero(touched):
            tile, place = self._tiles[index], Window(*self._places[index].tolist())
            shared = window.overlap(place)
            part = Window(*np.round(np.subtract(shared, window[:2] * 2) * scale).astype(int).tolist()).cut(values)
            if part.size:
                own = Window(*np.subtract(shared, place[:2] * 2).tolist())
                wanted = np.isnan(part[0])
                if self._alpha:
                    wanted &= tile.read_stored(own, [self._alpha], part.shape[1:])[0] != 0
                np.copyto(part, tile.read_stored(own, bands, part.shape[1:]), where=wanted)
                self._used(tile)
        return values

    def close(self) -> None:
        for tile in self._tiles:
            tile.close()

    def _used(self, tile: Raster) -> None:
        with self._lock:
            if tile not in self._recent:
                self._recent.append(tile)
            if len(self._recent) > MOST_OPEN:
                self._recent.popleft().close()


def parse_bounds(bounds: Bounds) -> tuple[float, float, float, float]:
    try:
        left, bottom, right, top = map(float, bounds.split(",") if isinstance(bounds, str) else bounds)
    except ValueError:
        left = bottom = right = top = math.nan
    if not (-math.inf < left < right < math.inf and -math.inf < bottom < top < math.inf):
        raise InputError(f"--bounds is {bounds}. Pass left,bottom,right,top in the input's CRS, smaller numbers first.")
    return left, bottom, right, top


def within(raster: Raster, bounds: Bounds | None) -> Raster:
    """The pixels that `bounds` touch."""
    if bounds is None:
        return raster
    left, bottom, right, top = parse_bounds(bounds)
    if not raster.grid.is_georeferenced:
        raise InputError(f"{raster.name} has no georeferencing for --bounds to refer to. Leave it out.")
    corners = np.array(~raster.grid.transform @ (np.array([left, left, right, right]), np.array([bottom, top] * 2)))
    (first_col, first_row), (cols, rows) = np.floor(corners.min(axis=1) + 1e-6), np.ceil(corners.max(axis=1) - 1e-6)
    area = Window(*map(int, (first_row, first_col, rows, cols))).overlap(Window.whole(raster.grid.shape))
    if not all(area.shape):
        (x0, y0), (x1, y1) = (raster.grid.transform @ at for at in ((0, 0), raster.grid.shape[::-1]))
        own = ",".join(f"{edge:.10g}" for edge in (min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)))
        raise InputError(f"--bounds miss {raster.name}, which spans {own}. Give them in its CRS.")
    return Mosaic([raster], raster.name, area)


def _place(tile: Raster, first: Raster) -> Window:
    """In the pixels of the first."""
    if not tile.grid.is_georeferenced:
        raise InputError(f"{tile.name} has no georeferencing, so it has no place in a mosaic. Give it some.")
    kinds = [(r.grid.crs, r.dtype, r.names, r.units, r.palette, *r.scales, *r.offsets) for r in (tile, first)]
    rows, cols = tile.grid.shape
    corners = np.array([(0, 0), (cols, 0), (0, rows)])
    shifts = np.array(~first.grid.transform @ tile.grid.transform @ tuple(corners.T)).T - corners
    left, top = shifts[0].round().astype(int).tolist()
    if kinds[0] != kinds[1] or abs(shifts - (left, top)).max() > MISFIT:
        raise InputError(
            f"{tile.name} differs from {first.name} in its CRS, grid or bands, so they make no mosaic. "
            "Join them with gdalwarp, or leave one out."
        )
    return Window(top, left, top + rows, left + cols)
