"""A polygon for each landslide, with its size and the shape of its ground."""

from __future__ import annotations

import math

import numpy as np
import shapely

from reliefkit.arrays import Array
from reliefkit.measure.regions import pixels_of
from reliefkit.measure.slope import downhill, gradient, slope_degrees
from reliefkit.raster.location import Location
from reliefkit.raster.resampling import Reader
from reliefkit.raster.vectors import Features

COLUMNS = ("area_m2", "probability", "slope_deg", "aspect_deg", "drop_m", "length_m")


def inventory(outlines: Array, location: Location, probability: Reader, dem: Reader | None) -> Features:
    """`outlines` are in the pixels of `location`, which the two readers share."""
    rows = [_describe(outline, location, probability, dem) for outline in outlines]
    return Features.of(location.grid, outlines, COLUMNS, rows)


def _describe(
    outline: shapely.Geometry, location: Location, probability: Reader, dem: Reader | None
) -> dict[str, float]:
    columns = []
    for window, inside in pixels_of(outline, location.grid.shape):
        layers = [probability(window)[0]]
        if dem:
            around = window.grown(1)
            heights = dem(around)[0]
            layers += [window.cut(layer, around) for layer in (heights, *gradient(heights, location.pixel_size))]
        columns.append(np.stack(layers)[:, inside])
    pixels, steps = np.hstack(columns), np.array(location.ground_steps)
    corners = shapely.get_coordinates(outline.convex_hull)[:, ::-1] @ steps
    row = {
        "area_m2": outline.area * location.pixel_area,
        "probability": pixels[0].mean(),
        "length_m": np.linalg.norm(corners[:, None] - corners, axis=2).max(),
    }
    if dem and (known := ~np.isnan(pixels).any(axis=0)).any():
        _, heights, down, across = pixels[:, known]
        east, north = downhill(down.mean(), across.mean(), steps)
        row |= {"slope_deg": slope_degrees(down, across).mean(), "drop_m": np.ptp(heights)}
        row["aspect_deg"] = math.degrees(math.atan2(east, north)) % 360
    return {name: round(float(value), 3 if name == "probability" else 1) for name, value in row.items()}
