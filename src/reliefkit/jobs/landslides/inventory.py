"""A polygon for each landslide, with its size and the shape of its ground."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np
import shapely

from reliefkit.arrays import Array
from reliefkit.measure.regions import pixels_of
from reliefkit.measure.slope import downhill, gradient, slope_degrees
from reliefkit.raster.blocks import map_windows
from reliefkit.raster.location import Location
from reliefkit.raster.resampling import Reader, held
from reliefkit.raster.tiling import Window
from reliefkit.raster.vectors import Features

BLOCK = 512
COLUMNS = ("area_m2", "probability", "slope_deg", "aspect_deg", "drop_m", "length_m")


def inventory(
    outlines: Array, location: Location, probability: Reader, dem: Reader | None, workers: int = 1
) -> Features:
    """`outlines` are in the pixels of `location`, which the two readers share."""
    boxes, starting_in = shapely.bounds(outlines).astype(int), defaultdict(list)
    for index, (left, top) in enumerate(boxes[:, :2] // BLOCK * BLOCK):
        starting_in[Window(top, left, top + BLOCK, left + BLOCK)].append(index)

    def describe(block: Window) -> dict[int, dict[str, float]]:
        # One read serves all of a block's slides: a read for each would take longer than the network.
        its = boxes[starting_in[block]]
        (left, top), (right, bottom) = its[:, :2].min(axis=0).tolist(), its[:, 2:].max(axis=0).tolist()
        area = Window(top, left, bottom, right).overlap(block.grown(BLOCK // 4))
        readers = held(probability, area), held(dem, area.grown(1)) if dem else None
        return {index: _describe(outlines[index], location, *readers) for index in starting_in[block]}

    rows = {index: row for _, found in map_windows(describe, starting_in, workers) for index, row in found.items()}
    return Features.of(location.grid, outlines, COLUMNS, [rows[index] for index in range(len(outlines))])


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
