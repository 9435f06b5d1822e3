"""Vertical datums: which one a CRS declares, and the difference between two."""

from __future__ import annotations

import warnings
from functools import cache

import numpy as np
import pyproj
from pyproj.crs import CompoundCRS
from rasterio.crs import CRS

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.raster.grid import Grid
from reliefkit.raster.interpolation import sample
from reliefkit.raster.tiling import Window

_SAMPLES = 9  # a side of a window. A geoid is smooth over kilometres.


def to_pyproj(crs: CRS) -> pyproj.CRS:
    return _parsed(crs.to_wkt(version="WKT2_2019"))


_parsed = cache(pyproj.CRS.from_wkt)


def parse_crs(text: str, option: str) -> CRS:
    try:
        return CRS.from_wkt(pyproj.CRS.from_user_input(text).to_wkt())
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"{option} is {text}, which is no known CRS. Pass a code such as EPSG:4326.") from error


def vertical_unit(crs: CRS | None) -> float | None:
    """Metres in the unit of height, if the CRS has heights."""
    axes = to_pyproj(crs).axis_info if crs else []
    return next((axis.unit_conversion_factor for axis in axes if axis.direction == "up"), None)


def datum_name(crs: CRS | None) -> str | None:
    if crs is None or vertical_unit(crs) is None:
        return None
    vertical = _vertical(to_pyproj(crs))
    owner = vertical or to_pyproj(crs)
    if owner.datum and owner.datum.name.lower().startswith("unknown"):
        return None
    return f"{owner.datum.name if owner.datum else owner.name}{'' if vertical else ' ellipsoid'}"


def with_datum(crs: CRS | None, source: CRS | None) -> CRS | None:
    """The horizontal part of `crs`, with heights in metres on the vertical datum of `source`, if it has one."""
    if crs is None or source is None or vertical_unit(source) is None:
        return crs
    if crs == source and vertical_unit(crs) == 1:
        return crs
    flat, vertical = to_pyproj(crs).to_2d(), _vertical(to_pyproj(source))
    if vertical is None:
        return CRS.from_wkt(flat.to_3d().to_wkt())
    if vertical_unit(source) != 1:
        definition = {key: value for key, value in vertical.to_json_dict().items() if key != "id"}
        definition["coordinate_system"]["axis"][0]["unit"] = "metre"
        vertical = pyproj.CRS.from_json_dict(definition | {"name": vertical.name.partition(" (")[0]})
        # A GeoTIFF keeps a datum safely only by its code.
        vertical = pyproj.CRS.from_epsg(code) if (code := vertical.to_epsg()) else vertical
    return CRS.from_wkt(CompoundCRS(f"{flat.name} + {vertical.name}", [flat, vertical]).to_wkt())


def datum_change(start: CRS | None, end: CRS | None, x: FloatArray, y: FloatArray) -> FloatArray:
    """Metres to add to heights on the datum of `start` to put them on that of `end`, at x and y in `end`.

    Zero where either declares none.
    """
    if start is None or end is None or not differ(start, end):
        return np.zeros(np.shape(x))
    ours, theirs = (with_datum(end, datum) or end for datum in (start, end))
    try:
        with warnings.catch_warnings(action="ignore"):  # that grids are missing, which is raised below
            # A "ballpark" transformation would leave the heights as they are.
            transformer = pyproj.Transformer.from_crs(to_pyproj(ours), to_pyproj(theirs), True, allow_ballpark=False)
            return np.asarray(transformer.transform(x, y, np.zeros(np.shape(x)), errcheck=True)[2])
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            f"Heights on {datum_name(start)} cannot be converted to {datum_name(end)}: PROJ has no geoid grid for "
            "that here. Get it with `pyproj sync --bbox W,S,E,N`, or convert one input first."
        ) from error


def differ(first: CRS | None, second: CRS | None) -> bool:
    names = {datum_name(first), datum_name(second)}
    return None not in names and len(names) == 2


def datum_change_on(start: CRS | None, grid: Grid, window: Window) -> FloatArray:
    """`datum_change` to the datum of `grid`, at each pixel of a window."""
    rows, cols = np.meshgrid(*(np.linspace(*span, _SAMPLES) for span in window.ranges), indexing="ij")
    x, y = np.tensordot(np.reshape(grid.transform[:6], (2, 3)), [cols, rows, np.ones_like(rows)], 1)
    change = datum_change(start, grid.crs, x, y)
    down, across = ((np.arange(side) + 0.5) / side * (_SAMPLES - 1) for side in window.shape)
    return sample(change[None].astype(np.float32), down[:, None], across[None], 1)


def _vertical(crs: pyproj.CRS) -> pyproj.CRS | None:
    return next((part for part in crs.sub_crs_list or [crs] if part.is_vertical), None)
