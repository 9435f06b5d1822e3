"""A scene as the page reads it: a description, and square tiles at every power of two."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator
from itertools import product
from typing import Any

import cv2
import numpy as np

from reliefkit.raster.datums import to_pyproj
from reliefkit.raster.location import Location
from reliefkit.raster.tiling import Window
from reliefkit.raster.writing import rounded
from reliefkit.viewer.outlines import describe_objects
from reliefkit.viewer.preview import round_top
from reliefkit.viewer.ramps import MAGMA, VIRIDIS
from reliefkit.viewer.scene import Drape, Scene, as_picture

TILE, BORDER = 128, 2  # pixels. The border lets neighbouring tiles agree on slopes and walls.
PHOTO = "photo"
OVERVIEW = 384  # pixels a side, for the legends' ranges


class Tiles:
    """At level n a tile's pixel is 2ⁿ of the scene's. Levels under `finest` are not offered."""

    def __init__(self, scene: Scene, finest: int = 0) -> None:
        self.scene = scene
        self.coarsest = max(math.ceil(math.log2(max(scene.location.grid.shape) / TILE)), 0)
        self.finest = min(finest, self.coarsest)
        sources = [*scene.surfaces.values(), *(drape.source for drape in scene.drapes)]
        self.sources = {str(number): source for number, source in enumerate(sources)}

    def addresses(self, level: int) -> Iterator[tuple[str, int, int, int]]:
        layers = [*self.sources, *[PHOTO] * bool(self.scene.photo)]
        rows, cols = self._counts(level)
        return product(layers, [level], range(rows), range(cols))

    def tile(self, layer: str, level: int, row: int, col: int) -> bytes | None:
        """A JPEG of the photo, at twice the resolution; or deflated, little-endian floats. None if there is none."""
        if not self.finest <= level <= self.coarsest or not (
            row < (counts := self._counts(level))[0] and col < counts[1]
        ):
            return None
        window = Window(row * TILE, col * TILE, (row + 1) * TILE, (col + 1) * TILE)
        if layer == PHOTO and self.scene.photo:
            colours = self.scene.photo(self._level(level - 1).cut(Window(*(2 * edge for edge in window))))
            picture = as_picture(colours[::-1])
            return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
        if layer not in self.sources:
            return None
        values = self.sources[layer](self._level(level).cut(window.grown(BORDER)))[0]
        # Only level 0 is ever read as a true value, and the others compress far better for rounding.
        return zlib.compress((rounded(values) if level else values).astype("<f4").tobytes(), 1)

    def describe(self) -> dict[str, Any]:
        scene, location = self.scene, self.scene.location
        overview = location.within(OVERVIEW)
        heights = scene.surface(overview)[0]
        low, shallow, tall, high = (
            np.nanpercentile(heights, [0, 0.5, 99.5, 100]).tolist() if np.isfinite(heights).any() else [0] * 4
        )
        crs, numbers = location.grid.crs, iter(self.sources)
        return {
            "title": scene.title,
            "shape": location.grid.shape,
            "steps": location.ground_steps,
            "transform": location.grid.transform[:6],
            "crs": {"name": to_pyproj(crs).name, "degrees": crs.is_geographic} if crs else None,
            "tile": TILE,
            "border": BORDER,
            "finest": self.finest,
            "coarsest": self.coarsest,
            "extremes": (low, high),
            "heights": (math.floor(shallow), math.floor(tall) + 1),
            "ramps": {"height": VIRIDIS.tolist(), "slope": MAGMA[::-1].tolist()},
            "photo": scene.photo is not None,
            "first": scene.first,
            "surfaces": [{"id": next(numbers), "name": name} for name in scene.surfaces],
            "drapes": [{"id": next(numbers), **_legend(drape, overview)} for drape in scene.drapes],
            "objects": describe_objects(scene),
        }

    def _level(self, level: int) -> Location:
        return self.scene.location.coarsened((2**level, 2**level))

    def _counts(self, level: int) -> list[int]:
        return [math.ceil(side / TILE / 2**level) for side in self.scene.location.grid.shape]


def _legend(drape: Drape, overview: Location) -> dict[str, Any]:
    if drape.classes:
        ramp = [drape.classes.get(number, ("", (200, 200, 200)))[1] for number in range(256)]
        return {
            "name": drape.name,
            "ramp": ramp,
            "span": (0, 255),
            "classes": {n: c[0] for n, c in drape.classes.items()},
        }
    span = drape.span
    if span is None:
        values = abs(drape.source(overview))
        top = round_top(values[values != 0], 90 if drape.signed else 99)
        span = -top * drape.signed, top
    return {"name": drape.name, "ramp": drape.ramp.tolist(), "span": span, "unit": drape.unit}
