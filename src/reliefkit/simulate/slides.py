"""Landslides that follow a DEM's slopes, things that only look like them, and whole scenes at 10 m.

Bands are red, green, blue, near infrared and the two short-wave infrareds, or the first few of those.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.raster.filters import interpolate
from reliefkit.simulate.stereo import noise

PIXEL_SIZE = 10.0
FOREST = np.array([430, 680, 840, 2300, 1200, 500], np.float32)  # at the top of the atmosphere, times 10,000
HAZE = np.array([230, 400, 650, 100, 20, 10], np.float32)
_BARE = np.array([1.35, 0.55, 0.27, -0.12, 0.5, 1.4], np.float32)  # how much more than forest, as a share of it
_PASTURE = np.array([0.3, 0.45, 0.12, 0.6, 0.5, 0.4], np.float32)
_CLOUD = np.array([6, 3.6, 3, 0.7, 1.6, 3.5], np.float32)
_FINE = 4  # shapes are drawn this much finer, so that their edges are mixed pixels


@dataclass(frozen=True)
class SlideScene:
    """A synthetic scene: six bands before and after a storm, and the truth."""

    before: FloatArray
    after: FloatArray
    dem: FloatArray
    mask: BoolArray


def generate(seed: int = 0, size: int = 256, dem: FloatArray | None = None) -> SlideScene:
    random = np.random.default_rng(seed)
    dem = _hills(size, random) if dem is None else interpolate(dem)
    down, across = np.gradient(dem, PIXEL_SIZE)
    sun = random.uniform(0, 2 * math.pi)
    light = np.clip(
        (0.8 + 0.55 * (down * math.cos(sun) + across * math.sin(sun))) / np.hypot(1, np.hypot(down, across)), 0.15, 1.2
    )
    canopy = 1 + 0.07 * noise(dem, 1.5, random) + 0.05 * noise(dem, 5, random) + 0.05 * noise(dem, 30, random)
    tints = np.stack([1 + 0.03 * noise(dem, 3, random) + 0.03 * noise(dem, 20, random) for _ in FOREST])
    before = (HAZE[:, None, None] + (FOREST - HAZE)[:, None, None] * tints * canopy * light / 0.7).astype(np.float32)
    steep = np.hypot(down, across) > 0.2
    built = add_look_alikes(before, random, keep=steep, cloud=False)
    after = before * (1 + 0.01 * random.standard_normal(before.shape, np.float32))
    mask = add_slides(after, np.where(built, np.nan, dem), random)
    return SlideScene(before, after, dem, mask)


def add_slides(image: FloatArray, dem: FloatArray, random: np.random.Generator) -> BoolArray:
    """Paint scars that start on steep ground and run down it, and return where."""
    smooth = cv2.GaussianBlur(interpolate(dem), (0, 0), 1.5)
    fall = -np.stack(np.gradient(smooth, PIXEL_SIZE), axis=-1)
    steep = np.argwhere((np.linalg.norm(fall, axis=-1) > 0.4) & ~np.isnan(dem))
    canvas = _canvas(dem)
    for start in steep[random.integers(len(steep), size=random.poisson(len(steep) / 1500) + 1)] if len(steep) else ():
        width, at, heading = 1.1 * 5 ** random.beta(1.5, 2.2), start.astype(float), np.zeros(2)
        length = int(width * random.uniform(2.5, 9))
        for step in range(length):
            if not ((at >= 0) & (at < dem.shape)).all() or np.linalg.norm(here := fall[tuple(at.astype(int))]) < 0.1:
                break
            radius = width * min(0.6 + step / width / 3, 1) * (1.1 - 0.7 * step / length)
            cv2.circle(canvas, (_FINE * at[::-1]).astype(int).tolist(), round(_FINE * radius), 255, -1)
            heading = 0.6 * heading + here / np.linalg.norm(here)
            at += heading / np.linalg.norm(heading)
    cover = cv2.GaussianBlur(_shrunk(canvas), (0, 0), 0.8)
    cover = np.clip(0.5 + 2.2 * (cover * (1 + 0.3 * noise(dem, 2.5, random)) - 0.5), 0, 1)
    _paint(image, cover, _bare(random), 0.2 * noise(dem, 2, random) + 0.2 * noise(dem, 9, random))
    return np.asarray(cover > 0.4)


def add_look_alikes(
    image: FloatArray, random: np.random.Generator, *, keep: BoolArray, cloud: bool = True
) -> BoolArray:
    """Paint fields, roofs, roads, a river bed or cloud, but none on the ground to `keep`, and return where."""
    kinds = (_fields, _roofs, _road, _river, _cloud)
    return _add(image, [kinds[at] for at in random.choice(5 if cloud else 4, 2, replace=False)], random, keep)


def add_farmland(image: FloatArray, random: np.random.Generator, *, keep: BoolArray) -> BoolArray:
    """Paint a patchwork of parcels, likewise."""
    return _add(image, [_parcels, _roofs][: random.integers(1, 3)], random, keep)


def _add(image: FloatArray, kinds: Sequence[Kind], random: np.random.Generator, keep: BoolArray) -> BoolArray:
    free = cv2.blur((~keep).astype(np.float32), (5, 5)) ** 4
    painted = np.zeros(keep.shape, bool)
    for kind in kinds:
        cover, colour = kind(free, random)
        cover *= free
        _paint(image, cover, colour, random.uniform(0.02, 0.15) * noise(free, random.uniform(2, 12), random))
        painted |= cover > 0.4
    return painted & ~keep


Mark = tuple[FloatArray, FloatArray]
"""How much of each pixel is covered, and how much brighter than the scene the cover is in each band."""
Kind = Callable[[FloatArray, np.random.Generator], Mark]


def _parcels(like: FloatArray, random: np.random.Generator) -> Mark:
    """Ploughed, dry and green, with hedges between them and woods that cut into them."""
    rows, cols = np.mgrid[: len(like) * 2, : like.shape[1] * 2].astype(np.float32) / 2
    angle, sides, bend = random.uniform(0, math.pi), 5 * 5 ** random.random(2), random.uniform(0, 3)
    rows, cols = (at + bend * (noise(at, 50, random) + 0.25 * noise(at, 8, random)) for at in (rows, cols))
    across = (rows * math.cos(angle) + cols * math.sin(angle)) / sides[0]
    strip = np.floor(across + 0.2 * np.sin(2.3 * across)).astype(int) % 16
    along = (cols * math.cos(angle) - rows * math.sin(angle)) / sides[1]
    along = along * random.uniform(0.6, 1.6, 16)[strip] + random.random(16)[strip]
    parcel = 16 * strip + np.floor(along).astype(int) % 16
    bare, green = random.uniform(0.1, 1.5, (256, 1)), random.exponential(0.4, (256, 1))
    crops = np.where(random.random((256, 1)) < 0.7, bare * _BARE + 0.1 * green * _PASTURE, green * _PASTURE)
    crops = crops * random.lognormal(0, 0.15, crops.shape) + random.uniform(0, 0.06) * bare * _CLOUD
    cleared = (random.random(256) < random.uniform(0.15, 0.9))[parcel]
    hedge = cv2.morphologyEx(parcel.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    woods = noise(rows, 90, random) + 0.15 * noise(rows, 8, random) > random.uniform(-0.6, 1.2)
    cover = (cleared & ~woods & ~(hedge & (noise(rows, 20, random) > 0))).astype(np.float32)
    layers = (cover, *crops.astype(np.float32).T[:, parcel])
    cover, *colour = (cv2.resize(layer, like.shape[::-1], interpolation=cv2.INTER_AREA) for layer in layers)
    return cover, np.stack([cv2.GaussianBlur(band, (0, 0), 0.55) for band in colour])


def _fields(like: FloatArray, random: np.random.Generator) -> Mark:
    canvas, angle, centre = _canvas(like), random.uniform(0, 90), random.uniform(0, 1, 2) * like.shape[::-1]
    for _ in range(random.integers(2, 14)):
        place, sides = centre + random.normal(0, 22, 2), 3 * 7 ** random.random(2)
        corners = cv2.boxPoints((place.tolist(), sides.tolist(), angle + random.normal(0, 12)))
        corners = corners + random.normal(0, 0.08 * sides.min(), (4, 2))
        cv2.fillConvexPoly(canvas, (_FINE * corners).astype(np.int32), int(random.integers(130, 256)))
    return _shrunk(canvas), _bare(random)


def _roofs(like: FloatArray, random: np.random.Generator) -> Mark:
    canvas, centre = _canvas(like), random.uniform(0, 1, 2) * like.shape[::-1]
    for place in centre + random.normal(0, random.uniform(3, 20, 2), (random.integers(5, 60), 2)):
        corners = cv2.boxPoints((place.tolist(), random.uniform(0.8, 2.6, 2).tolist(), random.uniform(0, 90)))
        cv2.fillConvexPoly(canvas, (_FINE * corners).astype(np.int32), int(random.integers(100, 256)))
    return _shrunk(canvas), 1.3 * _BARE * random.random() + 0.5 * _CLOUD * random.random()


def _road(like: FloatArray, random: np.random.Generator) -> Mark:
    return _winding(like, random.uniform(0.6, 1.6), random.uniform(0.02, 0.35), random), _bare(random)


def _river(like: FloatArray, random: np.random.Generator) -> Mark:
    gravel = random.uniform(0.15, 0.35) * _CLOUD * (1, 1, 1, -0.5, 1, 1)
    return _winding(like, random.uniform(2, 7), 0.12, random), gravel


def _cloud(like: FloatArray, random: np.random.Generator) -> Mark:
    size = 12 * 6 ** random.random()
    density = sum(noise(like, size / 2.5**octave, random) / 2**octave for octave in range(3))
    cover = np.clip((density - random.uniform(0, 1.6)) * random.uniform(0.3, 1.2), 0, 1)
    return np.asarray(cover), _CLOUD * random.uniform(0.25, 1)


def _winding(like: FloatArray, width: float, bend: float, random: np.random.Generator) -> FloatArray:
    canvas, steps = _canvas(like), max(like.shape)
    headings = random.uniform(0, 2 * math.pi) + np.cumsum(random.normal(0, bend, steps))
    path = 2 * np.cumsum([np.cos(headings), np.sin(headings)], axis=1).T
    path += random.uniform(0, 1, 2) * like.shape[::-1] - path[steps // 2]
    cv2.polylines(canvas, [(_FINE * path).astype(np.int32)], False, 255, round(_FINE * width))
    return _shrunk(canvas)


def _bare(random: np.random.Generator) -> FloatArray:
    return np.asarray(random.uniform(0.6, 1.7) * _BARE * random.lognormal(0, 0.12, len(_BARE)))


def _paint(image: FloatArray, cover: FloatArray, colour: FloatArray, texture: FloatArray) -> None:
    cover = cv2.GaussianBlur(cover.astype(np.float32), (0, 0), 0.55)  # the sensor's own blur
    for band, rise in zip(image, colour, strict=False):
        known = band[::4, ::4][~np.isnan(band[::4, ::4])]
        level = np.median(known) if known.size else np.nan
        # Some of the pixel's own shading stays.
        band += cover * (level * (1 + rise * (1 + texture)) + 0.5 * (band - level) - band)


def _hills(size: int, random: np.random.Generator) -> FloatArray:
    """Ridges, and valleys with level floors."""
    like = np.empty((size, size), np.float32)
    ridges = sum(190 / 2.4**octave * abs(noise(like, 110 / 2.1**octave, random)) for octave in range(4))
    return cv2.GaussianBlur(np.asarray(400 + np.maximum(ridges - 90, 0), np.float32), (0, 0), 1.5)


def _canvas(like: FloatArray) -> FloatArray:
    return np.zeros([_FINE * side for side in like.shape], np.uint8)


def _shrunk(canvas: FloatArray) -> FloatArray:
    return cv2.resize(canvas, None, fx=1 / _FINE, fy=1 / _FINE, interpolation=cv2.INTER_AREA) / np.float32(255)
