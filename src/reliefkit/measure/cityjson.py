"""Buildings as CityJSON 2.0 blocks: each footprint raised from its ground to its median height (LoD1)."""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pydantic_core import to_json
from rasterio.crs import CRS

from reliefkit.arrays import FloatArray
from reliefkit.raster.datums import to_pyproj
from reliefkit.raster.vectors import Features

MILLIMETRE = 0.001


def write_cityjson(path: Path, buildings: Features, heights: FloatArray, grounds: FloatArray) -> None:
    """A building with no height is left out. One with no ground stands at zero."""
    buildings = _in_metres(buildings)
    corners = shapely.get_coordinates(buildings.geometries)
    origin = np.floor(corners.min(axis=0)) if len(corners) else np.zeros(2)
    vertices: dict[tuple[int, int, int], int] = {}
    objects: dict[str, Any] = {}
    columns = {name: values.tolist() for name, values in buildings.attributes.items()}
    for index, (footprint, height, ground) in enumerate(
        zip(buildings.geometries, heights, np.nan_to_num(grounds), strict=True)
    ):
        if not height >= 10 * MILLIMETRE:
            continue
        whole = shapely.transform(
            shapely.make_valid(shapely.force_2d(footprint), method="structure", keep_collapsed=False),
            lambda xy: (xy - origin) / MILLIMETRE,
        )
        parts = [
            part for part in shapely.get_parts(shapely.orient_polygons(shapely.set_precision(whole, 1))) if part.area
        ]
        levels = round(ground / MILLIMETRE), round((ground + height) / MILLIMETRE)
        solids, name = [[_solid(part, levels, vertices)] for part in parts], f"building-{index + 1}"
        objects[name] = {"type": "Building", "attributes": {key: values[index] for key, values in columns.items()}}
        if len(solids) == 1:
            objects[name]["geometry"] = solids[0]
        else:
            objects[name]["children"] = [f"{name}-{number}" for number in range(1, len(solids) + 1)]
            for child, solid in zip(objects[name]["children"], solids, strict=True):
                objects[child] = {"type": "BuildingPart", "parents": [name], "geometry": solid}
    code = buildings.crs and to_pyproj(buildings.crs).to_2d().to_epsg()
    city = {
        "type": "CityJSON",
        "version": "2.0",
        "metadata": {"referenceSystem": f"https://www.opengis.net/def/crs/EPSG/0/{code}"} if code else {},
        "transform": {"scale": [MILLIMETRE] * 3, "translate": [*origin.tolist(), 0.0]},
        "CityObjects": objects,
        "vertices": list(vertices),
    }
    path.write_bytes(to_json(city, inf_nan_mode="null", bytes_mode="base64"))


def _solid(
    footprint: shapely.Polygon, levels: tuple[int, int], vertices: dict[tuple[int, int, int], int]
) -> dict[str, Any]:
    """Every face runs anticlockwise, seen from outside."""
    rings = [shapely.get_coordinates(ring)[:-1].round().astype(int).tolist() for ring in shapely.get_rings(footprint)]
    low, high = ([[vertices.setdefault((x, y, z), len(vertices)) for x, y in ring] for ring in rings] for z in levels)
    walls = [
        [[below[this], below[after], above[after], above[this]]]
        for below, above in zip(low, high, strict=True)
        for this, after in pairwise([*range(len(below)), 0])
    ]
    return {"type": "Solid", "lod": "1.2", "boundaries": [[[ring[::-1] for ring in low], high, *walls]]}


def _in_metres(features: Features) -> Features:
    """In their own CRS if that is in true metres, and else in their UTM zone."""
    crs = features.crs and to_pyproj(features.crs)
    if not crs or not len(features) or not crs.geodetic_crs:
        return features
    if crs.is_projected and crs.axis_info[0].unit_conversion_factor == 1 and "Pseudo-Mercator" not in crs.name:
        return features
    lon, lat = np.median(shapely.get_coordinates(features.to(CRS.from_epsg(4326)).geometries), axis=0)
    return features.to(CRS.from_epsg((32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60))
