"""A scene's objects as the page draws them: in its pixels, standing on its surface."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

from reliefkit.arrays import FloatArray
from reliefkit.raster.filters import interpolate
from reliefkit.raster.interpolation import sample
from reliefkit.raster.vectors import Features
from reliefkit.viewer.scene import Scene

MOST = 30_000  # objects in a layer. Beyond that, the largest are shown.
SIDE = 2048  # pixels of the surface that they are stood on


def describe_objects(scene: Scene) -> list[dict[str, Any]]:
    if not (layers := {name: features for name, features in scene.objects.items() if len(features)}):
        return []
    coarse = scene.location.within(SIDE)
    heights, shrink = interpolate(scene.surface(coarse)[0])[None], coarse.pixel_size[0] / scene.location.pixel_size[0]

    def placed(points: FloatArray) -> FloatArray:
        cols, rows = points.T / shrink - 0.5
        return np.column_stack([points, sample(heights, rows, cols, 1)[0]]).round(2)

    return [_layer(name, features, scene, placed, 2 * shrink) for name, features in layers.items()]


def _layer(
    name: str, features: Features, scene: Scene, placed: Callable[[FloatArray], FloatArray], spacing: float
) -> dict[str, Any]:
    geometries = features.in_pixels(scene.location.grid)
    sizes = features.attributes["height_m"] if name == "trees" else shapely.area(geometries)
    usable = np.flatnonzero(np.isfinite(shapely.bounds(geometries)).all(axis=1))
    shown = usable[np.argsort(-sizes[usable], kind="stable")[:MOST]]
    columns = {key: values[shown].tolist() for key, values in features.attributes.items()}
    centres = placed(shapely.get_coordinates(shapely.point_on_surface(geometries[shown])))
    items = []
    for index, (geometry, centre) in enumerate(zip(geometries[shown], centres.tolist(), strict=True)):
        outline = geometry if name == "buildings" else shapely.segmentize(geometry.simplify(0.75), spacing)
        parts = [
            [placed(shapely.get_coordinates(ring)).tolist() for ring in shapely.get_rings(part)]
            for part in shapely.get_parts(outline)
            if part.area
        ]
        items.append({"centre": centre, "parts": parts, "values": [values[index] for values in columns.values()]})
    return {"name": name, "columns": list(columns), "items": items, "count": len(features)}
