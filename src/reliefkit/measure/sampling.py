"""Seeing enough of a large scene to fit a few numbers."""

from __future__ import annotations

import numpy as np

from reliefkit.arrays import BoolArray
from reliefkit.raster.tiling import Shape, Window

PATCH, PATCHES = 256, 16


def spread_over(usable: BoolArray, shape: Shape) -> list[Window]:
    """The whole of a small scene, or patches spread over where the coarse map `usable` says there is data."""
    whole = Window.whole(shape)
    if shape[0] * shape[1] <= 1.3 * PATCHES * PATCH**2:
        return [whole]
    places = np.argwhere(usable)
    picks = places[np.random.default_rng(0).integers(len(places), size=50 * PATCHES)]
    centres = (picks + 0.5) * np.divide(shape, usable.shape)
    # Each next patch is the candidate furthest from those chosen.
    chosen, distance = list[Window](), np.full(len(centres), np.inf)
    while len(chosen) < PATCHES and distance.max() > PATCH:
        row, col = centre = centres[distance.argmax()].astype(int)
        chosen.append(Window(*map(int, (row, col, row, col))).grown(PATCH // 2).overlap(whole))
        distance = np.minimum(distance, abs(centres - centre).max(axis=1))
    return chosen
