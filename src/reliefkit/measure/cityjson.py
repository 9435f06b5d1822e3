"""Buildings as CityJSON 2.0 blocks: each footprint raised from its ground to its median height (LoD1)."""

from __future__ import annotations

from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pydantic_core import to_json
from rasterio.crs import CRS

from reliefkit.arrays import Array, FloatArray
from reliefkit.raster.datums import to_pyproj
from reliefkit.raster.vectors import Features

MILLIMETRE = 0.001
BATCH = 10_000  # vertices written at once


def write_cityjson(path: Path, buildings: Features, heights: FloatArray, grounds: FloatArray) -> None:
    """A building with no height is left out. One with no ground stands at zero."""
    buildings = _in_metres(buildings)
    origin = np.floor(np.nan_to_num(shapely.total_bounds(buildings.geometries)[:2])) if len(buildings) else np.zeros(2)
    levels = np.nan_to_num(grounds)[:, None] + np.outer(heights, (0, 1))
    standing = np.flatnonzero(heights >= 10 * MILLIMETRE).tolist()
    prisms = [_prisms(buildings.geometries[index], origin, levels[index]) for index in standing]
    corners = np.concatenate([np.empty((0, 3), int), *(ring for its in prisms for rings in its for ring in rings)])
    vertices, numbers = np.unique(corners, axis=0, return_inverse=True)
    numbered = map(int, numbers)

    code = buildings.crs and to_pyproj(buildings.crs).to_2d().to_epsg()
    header = {
        "type": "CityJSON",
        "version": "2.0",
        "metadata": {"referenceSystem": f"https://www.opengis.net/def/crs/EPSG/0/{code}"} if code else {},
        "transform": {"scale": [MILLIMETRE] * 3, "translate": [*origin.tolist(), 0.0]},
    }
    # As Python's lists, a whole city would take many times the memory of its file.
    with path.open("wb") as file:
        file.write(to_json(header)[:-1] + b',"CityObjects":{')
        for index, its in zip(standing, prisms, strict=True):
            attributes = {name: values[index : index + 1].tolist()[0] for name, values in buildings.attributes.items()}
            solids = [_solid([list(islice(numbered, len(ring))) for ring in rings]) for rings in its]
            objects = _objects(f"building-{index + 1}", attributes, solids)
            file.write(b"," * (index != standing[0]) + to_json(objects, inf_nan_mode="null", bytes_mode="base64")[1:-1])
        file.write(b'},"vertices":[')
        for start in range(0, len(vertices), BATCH):
            file.write(b"," * (start > 0) + to_json(vertices[start : start + BATCH].tolist())[1:-1])
        file.write(b"]}")


def _prisms(footprint: shapely.Geometry, origin: FloatArray, levels: FloatArray) -> list[list[Array]]:
    """For each part and each of its rings, the corners in millimetres: (x, y, z) at the ground and the roof in turn."""
    valid = shapely.make_valid(shapely.force_2d(footprint), method="structure", keep_collapsed=False)
    snapped = shapely.set_precision(shapely.transform(valid, lambda xy: (xy - origin) / MILLIMETRE), 1)

    def corners(ring: shapely.LinearRing) -> Array:
        xy = shapely.get_coordinates(ring)[:-1]
        return np.column_stack([xy.repeat(2, axis=0), np.tile(levels / MILLIMETRE, len(xy))]).round().astype(int)

    parts = shapely.get_parts(shapely.orient_polygons(snapped))
    return [list(map(corners, shapely.get_rings(part))) for part in parts if part.area]


def _solid(rings: list[list[int]]) -> dict[str, Any]:
    """From the numbers of a prism's corners. Every face runs anticlockwise, seen from outside."""
    low, high = [ring[::2] for ring in rings], [ring[1::2] for ring in rings]
    walls = [
        [[below[this], below[after], above[after], above[this]]]
        for below, above in zip(low, high, strict=True)
        for this, after in pairwise([*range(len(below)), 0])
    ]
    return {"type": "Solid", "lod": "1.2", "boundaries": [[[ring[::-1] for ring in low], high, *walls]]}


def _objects(name: str, attributes: dict[str, Any], solids: list[dict[str, Any]]) -> dict[str, Any]:
    building = {"type": "Building", "attributes": attributes}
    if len(solids) == 1:
        return {name: building | {"geometry": solids}}
    parts = {
        f"{name}-{number}": {"type": "BuildingPart", "parents": [name], "geometry": [solid]}
        for number, solid in enumerate(solids, 1)
    }
    return {name: building | {"children": list(parts)}, **parts}


def _in_metres(features: Features) -> Features:
    """In their own CRS if that is in true metres, and else in their UTM zone."""
    crs = features.crs and to_pyproj(features.crs)
    if not crs or not len(features) or not crs.geodetic_crs:
        return features
    if crs.is_projected and crs.axis_info[0].unit_conversion_factor == 1 and "Pseudo-Mercator" not in crs.name:
        return features
    lon, lat = np.median(shapely.get_coordinates(features.to(CRS.from_epsg(4326)).geometries), axis=0)
    return features.to(CRS.from_epsg((32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60))
