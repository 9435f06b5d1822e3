"""A raster read as an elevation model: one band, in metres, with no fill."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyproj
from rasterio.crs import CRS

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.raster.bands import alpha_band
from reliefkit.raster.imagery import SURVEY_SIDE, amid_data
from reliefkit.raster.location import Location, locate
from reliefkit.raster.reading import Raster
from reliefkit.raster.tiling import Shape, Window

ZUnit = Literal["m", "ft", "us-ft"]

_UNITS = {
    r"m|met(er|re)s?": 1.0,
    r"cm|centimet(er|re)s?": 0.01,
    r"mm|millimet(er|re)s?": 0.001,
    r"(international )?(ft|f(oo|ee)t)": 0.3048,
    r"us ?(survey )?(ft|f(oo|ee)t)|(ft|f(oo|ee)t) ?us": 1200 / 3937,
}
_FILLS = (0, -999, -9999, -32767, -32768, -99999, 32767, 65535)


@dataclass(frozen=True)
class Surface:
    raster: Raster
    location: Location
    unit: float
    """Metres in one of the file's units of height."""
    alpha: int | None
    fills: tuple[float, ...] = ()
    """Stored values that the file does not declare as nodata, but are."""

    def read(self, window: Window | None = None, shape: Shape | None = None) -> FloatArray:
        """(1, rows, cols) in metres, with NaN for nodata."""
        stored = self.raster.read_stored(window, [1], shape)
        stored[np.isin(stored, self.fills)] = np.nan
        if self.alpha:
            stored[self.raster.read(window, [self.alpha], shape) == 0] = np.nan
        return self.in_metres(stored)

    def in_metres(self, stored: FloatArray) -> FloatArray:
        return self.raster.scaled(stored, [1]) * np.float32(self.unit)

    def sample(self) -> FloatArray:
        return np.asarray(self.read(shape=self.raster.shape_within(SURVEY_SIDE))[0])


def survey_surface(raster: Raster, *, pixel_size: float | None = None, z_unit: ZUnit | None = None) -> Surface:
    alpha = alpha_band(raster)
    if raster.dtype == "uint8" or len(raster.names) - bool(alpha) > 2:
        raise _not_a_surface(raster)
    if len(raster.names) - bool(alpha) == 2:
        raise InputError(f"{raster.name} has two bands. Save the one with the heights, with gdal_translate -b.")
    location, unit = locate(raster, pixel_size), _unit(raster, z_unit)
    if (crs := _crs(raster)) and _vertical_unit(crs) not in (None, 1.0):
        # Results are in metres, which this CRS would deny.
        location = replace(location, grid=replace(location.grid, crs=CRS.from_wkt(crs.to_2d().to_wkt())))
    surface = Surface(raster, location, unit, alpha)
    surface = replace(surface, fills=_find_fills(surface))
    sample = surface.sample()
    if np.isnan(sample).all():
        raise InputError(f"{raster.name} is all nodata. Check that it covers your area.")
    steps = abs(np.diff(surface.read(amid_data(sample, raster.grid.shape, 256))))
    steps = steps[~np.isnan(steps)]
    if steps.size > 1000 and np.median(steps) > 5 * max(*location.pixel_size, 1):
        raise _not_a_surface(raster)
    return surface


def _not_a_surface(raster: Raster) -> InputError:
    return InputError(f"{raster.name} looks like a picture, not an elevation model. Pass one band of heights.")


def _crs(raster: Raster) -> pyproj.CRS | None:
    return pyproj.CRS.from_wkt(raster.grid.crs.to_wkt(version="WKT2_2019")) if raster.grid.crs else None


def _vertical_unit(crs: pyproj.CRS) -> float | None:
    return next((axis.unit_conversion_factor for axis in crs.axis_info if axis.direction == "up"), None)


def _unit(raster: Raster, asked: str | None) -> float:
    fix = "Pass --z-unit m, ft or us-ft."
    if name := asked or raster.units[0].strip():
        words = re.sub(r"[-_]", " ", name.lower())
        for pattern, metres in _UNITS.items():
            if re.fullmatch(pattern, words):
                return metres
        raise InputError(f"The heights of {raster.name} are said to be in {name!r}, which is no known length. {fix}")
    crs = _crs(raster)
    if crs and (vertical := _vertical_unit(crs)):
        return vertical
    if crs and not crs.is_geographic and crs.axis_info[0].unit_conversion_factor != 1:
        raise InputError(f"{raster.name} is mapped in {crs.axis_info[0].unit_name}, and has no unit for heights. {fix}")
    return 1.0


def _find_fills(surface: Surface) -> tuple[float, ...]:
    """The usual fill values that lie well clear of every other height."""
    stored = surface.raster.read_stored(None, [1], surface.raster.shape_within(SURVEY_SIDE))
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
