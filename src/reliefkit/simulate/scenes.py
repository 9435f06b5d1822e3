"""Whole synthetic scenes. The same arguments always give the same scene."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Literal

import cv2
import numpy as np

from reliefkit.arrays import Array, FloatArray
from reliefkit.raster.classes import Cover
from reliefkit.simulate import buildings, land, rendering, trees
from reliefkit.simulate.canvas import Canvas, Plot
from reliefkit.simulate.rendering import Sun

Kind = Literal["town", "city", "forest"]

_USES = (
    buildings.houses,
    buildings.dense,
    buildings.courtyard,
    buildings.slabs,
    buildings.towers,
    buildings.sheds,
)
# How often a block has each of those uses, and then how often it is left open.
_USE_SHARES = {"town": (5, 2, 0.5, 1.5, 0.05, 2, 3), "city": (0.5, 2, 3, 3, 1.5, 1.5, 1.2)}


@dataclass(frozen=True)
class Scene:
    """A synthetic, north-up scene: a (3, rows, cols) 8-bit image and the truth under it, in metres."""

    image: Array
    ndsm: FloatArray
    dtm: FloatArray
    classes: Array
    pixel_size: float
    sun: Sun
    albedo: FloatArray
    """(rows, cols, 3) colours before lighting, in 0 to 1."""


def generate(
    kind: Kind = "town", *, seed: int = 0, size: int = 512, pixel_size: float = 0.5, off_nadir: float = 0.0
) -> Scene:
    """A scene `size` pixels square. Seen `off_nadir` degrees, things lean in the image but not in the truth."""
    random = np.random.default_rng(seed)
    canvas = Canvas(size, pixel_size, random)
    land.lay_land(canvas, relief=random.uniform(2, 22 if kind == "forest" else 6), dryness=random.beta(1.2, 1.6))
    if random.random() < 0.3:
        land.flood(canvas)
    if kind == "forest":
        x, y = random.uniform(0, canvas.extent, 2).tolist()
        track = Plot(x, y, 3 * canvas.extent, 6, random.uniform(0, 4))
        land.road(canvas, track, canvas.colour(land.PAVING), traffic=0)
        trees.plant(canvas, canvas.noise(110) + random.uniform(0.7, 1.8), random.uniform(8, 27))
    else:
        _build(canvas, _USE_SHARES[kind], storeys=random.uniform(*((1.5, 4) if kind == "town" else (3, 8))))
        groves = 0.6 * np.maximum(canvas.noise(55) - 0.6, 0)
        trees.plant(canvas, random.uniform(0.02, 0.2) + groves, random.uniform(6, 16))
    sun = Sun.random(random)
    image = _photograph(canvas, sun, off_nadir)
    return Scene(image, canvas.height, canvas.ground, canvas.classes, pixel_size, sun, canvas.albedo)


def _build(canvas: Canvas, shares: tuple[float, ...], storeys: float) -> None:
    """A street grid at any angle, with a use for each block."""
    random = canvas.random
    span = 1.5 * canvas.extent + 200
    town = Plot(canvas.extent / 2, canvas.extent / 2, span, span, random.uniform(0, math.pi))
    streets = [np.cumsum(random.uniform(55, most, int(span / 55) + 1)) - span / 2 - 55 for most in (170, 115)]
    width, asphalt, traffic = random.uniform(6, 9 + 1.5 * storeys), canvas.colour(land.PAVING), 0.02 * storeys
    odds = random.dirichlet(0.6 * np.array(shares))
    for (start, end), (near, far) in product(*(pairwise(axis.tolist()) for axis in streets)):
        cell = town.part((start + end) / 2, (near + far) / 2, end - start, far - near)
        if not canvas.sees(cell.grown(width)):
            continue
        for frame in (cell, cell.turned()):
            land.road(canvas, frame.part(0, frame.width / 2, frame.length + width, width), asphalt, traffic)
        block, use = cell.grown(-width / 2 - 1), int(random.choice(len(odds), p=odds))
        if use < len(_USES):
            _USES[use](canvas, block, storeys)
        else:
            (land.car_park if random.random() < 0.2 else land.field)(canvas, block)


def _photograph(canvas: Canvas, sun: Sun, off_nadir: float) -> Array:
    random = canvas.random
    image = rendering.shade(canvas.albedo, canvas.ground + canvas.height, canvas.pixel_size, sun)
    if off_nadir:
        toward = random.uniform(0, 2 * math.pi)
        reach = math.tan(math.radians(off_nadir)) / canvas.pixel_size
        # The walls in view face away from the lean.
        lit = max(0.0, -math.cos(toward - math.radians(sun.azimuth)))
        wall = rendering.illuminate(canvas.colour(buildings.SHEETS), np.array(0.8 * lit), sun)
        shift = (-reach * math.cos(toward), reach * math.sin(toward))
        image = rendering.lean(image, canvas.height, canvas.classes == Cover.BUILDING, shift, wall)
    image = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.55)
    haze = random.uniform(0, 0.12)
    image = (1 - haze) * image + 0.75 * haze + 0.006 * random.standard_normal(image.shape, np.float32)
    return np.ascontiguousarray((255 * np.clip(image, 0.004, 1)).round().astype(np.uint8).transpose(2, 0, 1))
