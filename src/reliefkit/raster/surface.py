"""A raster read as an elevation model: one band, in metres, with no fill."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.raster.bands import alpha_band
from reliefkit.raster.datums import with_datum
from reliefkit.raster.imagery import SURVEY_SIDE, amid_data
from reliefkit.raster.location import Location, locate
from reliefkit.raster.reading import Raster
from reliefkit.raster.tiling import Shape, Window
from reliefkit.raster.units import ZUnit, height_unit

_FILLS = (0, -999, -9999, -32767, -32768, -99999, 32767, 65535)


@dataclass(frozen=True)
class Surface:
    raster: Raster
    location: Location
    unit: float
    """Metres in one of the file's units of height."""
    alpha: int | None
    fills: tuple[float, ...]
    """Stored values that the file does not declare as nodata, but are."""
    sample: FloatArray
    """The scene in metres, at most `SURVEY_SIDE` pixels a side."""

    def read(self, window: Window | None = None, shape: Shape | None = None) -> FloatArray:
        """(1, rows, cols) in metres, with NaN for nodata."""
        return self._develop(self.raster.read_stored(window, [1], shape), window, shape)

    def _develop(self, stored: FloatArray, window: Window | None, shape: Shape | None) -> FloatArray:
        for fill in self.fills:
            stored[stored == fill] = np.nan
        if self.alpha:
            stored[self.raster.read(window, [self.alpha], shape) == 0] = np.nan
        return self.in_metres(stored)

    def in_metres(self, stored: FloatArray) -> FloatArray:
        return self.raster.scaled(stored, [1]) * np.float32(self.unit)


def survey_surface(raster: Raster, *, pixel_size: float | None = None, z_unit: ZUnit | None = None) -> Surface:
    alpha = alpha_band(raster)
    if raster.dtype == "uint8" or len(raster.names) - bool(alpha) > 2:
        raise _not_a_surface(raster)
    if len(raster.names) - bool(alpha) == 2:
        raise InputError(f"{raster.name} has two bands. Save the one with the heights, with gdal_translate -b.")
    crs = raster.grid.crs
    unit = height_unit(raster.name, z_unit or raster.units[0].strip(), crs)
    location = locate(raster, pixel_size).with_crs(with_datum(crs, crs))
    stored = raster.read_stored(None, [1], shape := raster.shape_within(SURVEY_SIDE))
    surface = Surface(raster, location, unit, alpha, (), stored)
    surface = replace(surface, fills=_find_fills(surface, stored))
    surface = replace(surface, sample=(sample := surface._develop(stored, None, shape)[0]))
    if np.isnan(sample).all():
        raise InputError(f"{raster.name} is all nodata. Check that it covers your area.")
    steps = abs(np.diff(surface.read(amid_data(sample, raster.grid.shape, 256))))
    steps = steps[~np.isnan(steps)]
    if steps.size > 1000 and np.median(steps) > 10 * max(*location.pixel_size, 1):
        raise _not_a_surface(raster)
    return surface


def _not_a_surface(raster: Raster) -> InputError:
    return InputError(f"{raster.name} looks like a picture, not an elevation model. Pass one band of heights.")


def _find_fills(surface: Surface, stored: FloatArray) -> tuple[float, ...]:
    """The usual fill values that lie well clear of every other height."""
    ordinary = surface.in_metres(stored)[~np.isin(stored, _FILLS) & ~np.isnan(stored)]
    if not ordinary.size:
        return _FILLS[1:]
    low, high = np.percentile(ordinary, [0.1, 99.9])
    fills = []
    for value in _FILLS:
        metres = surface.in_metres(np.full((1, 1, 1), value, np.float32)).item()
        # Where most of a scene is zero, that is more likely its ground or its sea, under something tall.
        if max(low - metres, metres - high) > (150 if (stored == value).mean() > 0.5 else 20):
            fills.append(value)
    return tuple(fills)
