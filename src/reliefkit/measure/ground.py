"""Finding the ground among a surface's lowest points, and spanning it under what stands on it.

The lowest point of each wide window is ground, unless it is on a roof. Lower points of ever smaller windows join
if they lie near the surface through those found so far, and smooth ground is followed up ridges.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from reliefkit.arrays import Array, BoolArray, FloatArray
from reliefkit.measure.slope import gradient
from reliefkit.raster.filters import disc, interpolate, square, wide_blur

# Lengths and heights are in metres.
SEED_WINDOW = 28.0
NOISE = 0.3
RISE, RISE_ON_SLOPES = 0.2, 0.35  # how steeply a new point may rise from the surface, and more for each unit of slope
BUMP = 0.36  # the most that a smooth cell stands off its neighbours
FOLLOW = 6.0  # how far above the surface smooth ground is followed in one round
STRAY = 1.0  # how far a lone point may stand above the ground around it
KNOLL, KNOLL_ON_SLOPES, KNOLL_WIDTH = 1.2, 2.5, 16.0  # anything this high and this narrow is no ground
WALL = 1.7
WIDEST_ROOF, LARGEST_ROOF = 260.0, 200_000.0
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
    level, cell = np.float32(np.nanmean(lows.heights)), lows.cell
    raw = lows.heights - level
    filled = interpolate(raw)
    smooth = (abs(filled - cv2.blur(filled, (3, 3))) < BUMP) & ~np.isnan(raw)
    usable = ~np.isnan(raw) & ~_pits(filled, smooth)
    side = _odd(SEED_WINDOW / cell)
    opened = cv2.morphologyEx(filled, cv2.MORPH_OPEN, square(side))
    roofs = _roofs(filled, usable, cell) | _complexes(opened, smooth, cell)
    if (unbuilt := usable & ~built & ~roofs).any():
        usable = unbuilt
    if (covered := roofs | built).any() and unbuilt.any():
        opened = spanned(np.where(cv2.dilate(covered.view(np.uint8), square(3)) > unbuilt, np.nan, opened))

    trend = wide_blur(opened, side / 2)
    ground = _lowest(raw - trend, usable, side) | (flat & usable)
    surface = _through(raw, ground, trend, (side / 2, side / 4))
    while True:
        side = _odd(side / 2)
        for _ in range(2):
            down, across = gradient(surface, (cell, cell))
            heights = raw - down * lows.down - across * lows.across
            above, slope = heights - surface, np.sqrt(down**2 + across**2)
            distance = cell * cv2.distanceTransform((~ground).view(np.uint8), cv2.DIST_L2, 3)
            allowance = NOISE + distance * (RISE + RISE_ON_SLOPES * slope)
            ground |= _lowest(above, usable, side) & (above < allowance)
            ground = _followed(ground, usable & smooth & (above < FOLLOW + allowance), side + 2)
            surface = _through(heights, ground, surface, (max(side / 2, 2),))
        if side == 1:
            break
    # A lone point may be a low branch, and even a true one should not raise a cone.
    lone = cv2.blur(ground.astype(np.float32), (5, 5)) < 0.2
    relief = surface - (around := wide_blur(surface, 6))
    knoll = cv2.morphologyEx(relief, cv2.MORPH_TOPHAT, square(_odd(KNOLL_WIDTH / cell)))
    steep = np.hypot(*gradient(around, (cell, cell)))
    ground &= ~(lone & (relief > STRAY)) & (knoll < KNOLL + KNOLL_ON_SLOPES * steep) | (above == above[ground].min())
    surface = np.where(ground, surface, surface - knoll)
    surface = _through(heights, ground, surface, (8, 4, 2))
    trust = np.minimum(3 * cv2.GaussianBlur(ground.astype(np.float32), (0, 0), 1.5), 1)
    return trust * surface + (1 - trust) * wide_blur(surface, 2) + level, ground


def spanned(heights: FloatArray) -> FloatArray:
    """Ground heights with their gaps filled, and slopes carried into them."""
    level = np.nanmean(heights[::2, ::2]) if np.isfinite(heights[::2, ::2]).any() else 0
    coarse = interpolate((heights - level)[::2, ::2])
    coarse = _through(
        (heights - level)[::2, ::2], ~np.isnan(heights[::2, ::2]), coarse, (min(heights.shape) / 12 + 1, 8, 3)
    )
    surface = cv2.pyrUp(coarse, dstsize=heights.shape[::-1]) + level
    return np.asarray(surface + interpolate(heights - surface))


def _odd(cells: float) -> int:
    return int(cells) | 1


def _lowest(above: FloatArray, usable: BoolArray, side: int) -> BoolArray:
    candidates = np.where(usable, above, np.float32(1e9))
    return np.asarray(usable & (candidates <= cv2.erode(candidates, square(side))))


def _followed(ground: BoolArray, passable: BoolArray, steps: int) -> BoolArray:
    reached, way = ground.view(np.uint8), (passable | ground).view(np.uint8)
    for _ in range(steps):
        reached = cv2.dilate(reached, disc(1)).astype(np.uint8, copy=False) & way
    return reached.view(bool)


def _through(heights: FloatArray, known: BoolArray, surface: FloatArray, sigmas: tuple[float, ...]) -> FloatArray:
    """`surface` bent to the known heights. Smoothing it first carries slopes into the gaps, and leaves no cones."""
    for sigma in sigmas:
        surface = wide_blur(surface, sigma)
        surface = surface + interpolate(np.where(known, heights - surface, np.nan))
    return surface


def _pits(heights: FloatArray, smooth: BoolArray) -> BoolArray:
    """Holes in smooth surroundings are blunders. In a rough canopy they are glimpses of the ground."""
    depth = cv2.morphologyEx(heights, cv2.MORPH_CLOSE, square(7)) - heights
    lowest_around = cv2.erode(heights + np.where(depth > PIT, depth, 0), square(21))
    is_open = cv2.blur(smooth.astype(np.float32), (21, 21)) > 1 / 3
    return np.asarray(lowest_around - heights > np.where(is_open, PIT, TALLEST_TREE))


def _roofs(heights: FloatArray, known: BoolArray, cell: float) -> BoolArray:
    """Smooth patches of any width, most of whose edge is a drop."""
    relief = cv2.morphologyEx(heights, cv2.MORPH_GRADIENT, square(3))
    gentle: Array = ((relief < max(2 * cell, WALL)) & known).view(np.uint8)
    gentle = cv2.morphologyEx(gentle, cv2.MORPH_OPEN, square(3))  # cuts footbridges and ramps of leaves
    count, patches = cv2.connectedComponents(gentle, connectivity=4)
    edge = gentle > cv2.erode(gentle, square(3), borderValue=0)
    own_relief = cv2.blur(relief * gentle, (5, 5)) / np.maximum(cv2.blur(gentle.astype(np.float32), (5, 5)), 0.01)
    drop = heights - cv2.erode(heights, square(7)) > WALL + 1.5 * own_relief
    edges, drops = (np.bincount(patches[at], minlength=count) for at in (edge, edge & drop))
    is_roof = (drops > 0.55 * edges) & (np.bincount(patches.ravel()) * cell**2 < LARGEST_ROOF)
    return np.asarray(is_roof[patches.astype(int)])


def _complexes(opened: FloatArray, smooth: BoolArray, cell: float) -> BoolArray:
    """Malls and works, with their many levels and their ramps: what stands high, is smooth, and is mostly walled."""
    side = _odd(WIDEST_ROOF / cell)
    standing = cv2.morphologyEx(opened, cv2.MORPH_TOPHAT, square(side))
    # A wall is a narrow line of steepness, and a hillside a wide one.
    wall = cv2.morphologyEx(cv2.morphologyEx(opened, cv2.MORPH_GRADIENT, square(3)), cv2.MORPH_TOPHAT, square(5)) > WALL
    found = np.zeros(opened.shape, bool)
    for height in (3, 7, 15):
        high = (standing > height).view(np.uint8)
        count, patches = cv2.connectedComponents(high)
        edge = high > cv2.erode(high, square(3), borderValue=0)
        edges, walls, areas, paved = (
            np.bincount(patches[at], minlength=count) for at in (edge, edge & wall, high > 0, smooth)
        )
        found |= ((walls > 0.7 * edges) & (paved > 0.3 * areas) & (areas * cell**2 < LARGEST_ROOF))[patches.astype(int)]
    return found
