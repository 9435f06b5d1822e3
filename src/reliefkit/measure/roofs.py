"""Roofs too wide for a window to see past, told from the ground by the walls around them."""

from __future__ import annotations

import cv2
import numpy as np

from reliefkit.arrays import Array, BoolArray, FloatArray
from reliefkit.raster.filters import odd, square

WALL = 1.7  # metres
WIDEST_ROOF, LARGEST_ROOF = 260.0, 200_000.0  # metres, and square metres
COARSEST = 8.0  # metres. In wider cells a peak looks as walled as a building.


def wide_roofs(heights: FloatArray, opened: FloatArray, known: BoolArray, smooth: BoolArray, cell: float) -> BoolArray:
    """`heights` have no NaN, and `opened` is them with everything narrow taken off."""
    return _slabs(heights, known, cell) | _complexes(opened, smooth, cell) if cell <= COARSEST else known & False


def _slabs(heights: FloatArray, known: BoolArray, cell: float) -> BoolArray:
    """Smooth patches of any width, most of whose edge is a drop."""
    relief = cv2.morphologyEx(heights, cv2.MORPH_GRADIENT, square(3))
    gentle: Array = ((relief < max(2 * cell, WALL)) & known).view(np.uint8)
    gentle = cv2.morphologyEx(gentle, cv2.MORPH_OPEN, square(3))  # cuts footbridges and ramps of leaves
    count, patches = _patches(gentle, 4)
    edge = gentle > cv2.erode(gentle, square(3), borderValue=0)
    own_relief = cv2.blur(relief * gentle, (5, 5)) / np.maximum(cv2.blur(gentle.astype(np.float32), (5, 5)), 0.01)
    drop = heights - cv2.erode(heights, square(7)) > WALL + 1.5 * own_relief
    edges, drops = (np.bincount(patches[at], minlength=count) for at in (edge, edge & drop))
    is_roof = (drops > 0.55 * edges) & (np.bincount(patches.ravel()) * cell**2 < LARGEST_ROOF)
    return np.asarray(is_roof[patches])


def _complexes(opened: FloatArray, smooth: BoolArray, cell: float) -> BoolArray:
    """Malls and works, with their many levels and their ramps: what stands high, is smooth, and is mostly walled."""
    side = odd(WIDEST_ROOF / cell)
    standing = cv2.morphologyEx(opened, cv2.MORPH_TOPHAT, square(side))
    # A wall is a narrow line of steepness, and a hillside a wide one.
    wall = cv2.morphologyEx(cv2.morphologyEx(opened, cv2.MORPH_GRADIENT, square(3)), cv2.MORPH_TOPHAT, square(5)) > WALL
    found = np.zeros(opened.shape, bool)
    for height in (3, 7, 15):
        high = (standing > height).view(np.uint8)
        count, patches = _patches(high, 8)
        edge = high > cv2.erode(high, square(3), borderValue=0)
        edges, walls, areas, paved = (
            np.bincount(patches[at], minlength=count) for at in (edge, edge & wall, high > 0, smooth)
        )
        found |= ((walls > 0.7 * edges) & (paved > 0.3 * areas) & (areas * cell**2 < LARGEST_ROOF))[patches]
    return found


def _patches(mask: Array, connectivity: int) -> tuple[int, Array]:
    return cv2.connectedComponents(mask, connectivity=connectivity)
