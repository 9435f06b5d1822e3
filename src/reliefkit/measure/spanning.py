"""A smooth surface through scattered ground heights."""

from __future__ import annotations

import cv2
import numpy as np

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.raster.filters import interpolate, wide_blur


def bent_to(heights: FloatArray, known: BoolArray, surface: FloatArray, sigmas: tuple[float, ...]) -> FloatArray:
    """`surface` bent to the known heights. Smoothing it first carries slopes into the gaps, and leaves no cones."""
    for sigma in sigmas:
        surface = wide_blur(surface, sigma)
        surface = surface + interpolate(np.where(known, heights - surface, np.nan))
    return surface


def spanned(heights: FloatArray) -> FloatArray:
    """Ground heights with their gaps filled, and slopes carried into them."""
    half = heights[::2, ::2]
    level = np.nanmean(half) if (known := ~np.isnan(half)).any() else 0
    coarse = bent_to(half - level, known, interpolate(half - level), (min(half.shape) / 6 + 1, 8, 3))
    surface = cv2.pyrUp(coarse, dstsize=heights.shape[::-1]) + level
    return np.asarray(surface + interpolate(heights - surface))
