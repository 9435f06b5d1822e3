"""Finding the ground among a surface's lowest points, and spanning it under what stands on it.

The lowest point of each wide window is ground, unless it is on a roof. Lower points of ever smaller windows join
if they lie near the surface through those found so far, and smooth ground is followed up ridges.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.measure.roofs import wide_roofs
from reliefkit.measure.slope import gradient
from reliefkit.measure.spanning import bent_to, spanned
from reliefkit.raster.filters import disc, interpolate, odd, square, wide_blur

# Lengths and heights are in metres.
SEED_WINDOW = 28.0
NOISE = 0.3
RISE, RISE_ON_SLOPES = 0.2, 0.35  # how steeply a new point may rise from the surface, and more for each unit of slope
BUMP = 0.36  # the most that a smooth cell stands off its neighbours
FOLLOW = 6.0  # how far above the surface smooth ground is followed in one round
STRAY = 1.0  # how far a lone point may stand above the ground around it
KNOLL, KNOLL_ON_SLOPES, KNOLL_WIDTH = 1.2, 2.5, 16.0  # anything this high and this narrow is no ground
PIT, TALLEST_TREE = 3.0, 70.0


class Lows(NamedTuple):
    """The lowest point of each cell: its height, and its metres down and across from the cell's centre."""

    heights: FloatArray
    down: FloatArray
    across: FloatArray
    cell: float


def find_ground(lows: Lows, flat: BoolArray, built: BoolArray) -> tuple[FloatArray, BoolArray]:
    """The ground's height at every cell's centre, and the cells where it was seen.

    `flat` and `built` are the cells that land cover says are open ground, and buildings.
    """
    level, side = np.float32(np.nanmean(lows.heights)), odd(SEED_WINDOW / lows.cell)
    lows = lows._replace(heights=lows.heights - level)
    filled, known = interpolate(lows.heights), ~np.isnan(lows.heights)
    smooth = (abs(filled - cv2.blur(filled, (3, 3))) < BUMP) & known
    usable = known & ~_pits(filled, smooth)
    opened = cv2.morphologyEx(filled, cv2.MORPH_OPEN, square(side))
    covered = built | wide_roofs(filled, opened, usable, smooth, lows.cell)
    if covered.any() and (usable & ~covered).any():
        usable &= ~covered
        opened = spanned(np.where(cv2.dilate(covered.view(np.uint8), square(3)) > usable, np.nan, opened))

    trend = wide_blur(opened, side / 2)
    ground = _lowest(lows.heights - trend, usable, side) | (flat & usable)
    surface = bent_to(lows.heights, ground, trend, (side / 2, side / 4))
    for window in np.repeat(_halvings(side), 2).tolist():
        heights, ground = _more_ground(lows, surface, ground, usable, smooth, window)
        surface = bent_to(heights, ground, surface, (max(window / 2, 2),))
    surface, ground = _tidied(heights, surface, ground, lows.cell)
    return surface + level, ground


def _halvings(side: int) -> list[int]:
    half = odd(side / 2)
    return [half, *(_halvings(half) if half > 1 else [])]


def _more_ground(
    lows: Lows, surface: FloatArray, ground: BoolArray, usable: BoolArray, smooth: BoolArray, window: int
) -> tuple[FloatArray, BoolArray]:
    """The lowest points carried along the slope to their cells' centres, and the ground with those that join it."""
    down, across = gradient(surface, (lows.cell, lows.cell))
    heights = lows.heights - down * lows.down - across * lows.across
    above, slope = heights - surface, np.sqrt(down**2 + across**2)
    distance = lows.cell * cv2.distanceTransform((~ground).view(np.uint8), cv2.DIST_L2, 3)
    allowance = NOISE + distance * (RISE + RISE_ON_SLOPES * slope)
    ground = ground | (_lowest(above, usable, window) & (above < allowance))
    return heights, _followed(ground, usable & smooth & (above < FOLLOW + allowance), window + 2)


def _tidied(heights: FloatArray, surface: FloatArray, ground: BoolArray, cell: float) -> tuple[FloatArray, BoolArray]:
    """A lone point may be a low branch and a knoll a shed, and even a true point should not raise a cone."""
    lone = cv2.blur(ground.astype(np.float32), (5, 5)) < 0.2
    relief = surface - (around := wide_blur(surface, 6))
    knoll = cv2.morphologyEx(relief, cv2.MORPH_TOPHAT, square(odd(KNOLL_WIDTH / cell)))
    steep = np.hypot(*gradient(around, (cell, cell)))
    ground = ground & ~(lone & (relief > STRAY)) & (knoll < KNOLL + KNOLL_ON_SLOPES * steep)
    surface = bent_to(heights, ground, np.where(ground, surface, surface - knoll), (8, 4, 2))
    trust = np.minimum(3 * cv2.GaussianBlur(ground.astype(np.float32), (0, 0), 1.5), 1)
    return trust * surface + (1 - trust) * wide_blur(surface, 2), ground


def _lowest(above: FloatArray, usable: BoolArray, side: int) -> BoolArray:
    candidates = np.where(usable, above, np.float32(1e9))
    return np.asarray(usable & (candidates <= cv2.erode(candidates, square(side))))


def _followed(ground: BoolArray, passable: BoolArray, steps: int) -> BoolArray:
    reached, way = ground.view(np.uint8), (passable | ground).view(np.uint8)
    for _ in range(steps):
        reached = cv2.dilate(reached, disc(1)).astype(np.uint8, copy=False) & way
    return reached.view(bool)


def _pits(heights: FloatArray, smooth: BoolArray) -> BoolArray:
    """Holes in smooth surroundings are blunders. In a rough canopy they are glimpses of the ground."""
    depth = cv2.morphologyEx(heights, cv2.MORPH_CLOSE, square(7)) - heights
    lowest_around = cv2.erode(heights + np.where(depth > PIT, depth, 0), square(21))
    is_open = cv2.blur(smooth.astype(np.float32), (21, 21)) > 1 / 3
    return np.asarray(lowest_around - heights > np.where(is_open, PIT, TALLEST_TREE))
