"""The unit of a file's heights."""

from __future__ import annotations

import re
from typing import Literal

from rasterio.crs import CRS

from reliefkit.errors import InputError
from reliefkit.raster.datums import to_pyproj, vertical_unit

ZUnit = Literal["m", "ft", "us-ft"]

_UNITS = {
    r"m|met(er|re)s?": 1.0,
    r"cm|centimet(er|re)s?": 0.01,
    r"mm|millimet(er|re)s?": 0.001,
    r"(international )?(ft|f(oo|ee)t)": 0.3048,
    r"us ?(survey )?(ft|f(oo|ee)t)|(ft|f(oo|ee)t) ?us": 1200 / 3937,
}


def is_length(name: str) -> bool:
    return _metres(name) is not None


def height_unit(file: str, stated: str | None, crs: CRS | None) -> float:
    """Metres in the unit that is `stated`, or else in that of the CRS's heights."""
    fix = "Pass --z-unit m, ft or us-ft."
    if stated:
        if metres := _metres(stated):
            return metres
        raise InputError(f"The heights of {file} are said to be in {stated!r}, which is no known length. {fix}")
    if vertical := vertical_unit(crs):
        return vertical
    if crs and not crs.is_geographic and (axis := to_pyproj(crs).axis_info[0]).unit_conversion_factor != 1:
        raise InputError(f"{file} is mapped in {axis.unit_name}, and has no unit for heights. {fix}")
    return 1.0


def _metres(name: str) -> float | None:
    words = re.sub(r"[-_]", " ", name.lower())
    return next((metres for pattern, metres in _UNITS.items() if re.fullmatch(pattern, words)), None)
