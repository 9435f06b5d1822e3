"""Slope and aspect, in true metres."""

from __future__ import annotations

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.raster.resampling import Reader
from reliefkit.raster.tiling import Window


def gradient(heights: FloatArray, pixel_size: tuple[float, float]) -> tuple[FloatArray, FloatArray]:
    """Metres of rise in a metre down the rows and across the columns, by Horn's method. NaN beside a void."""
    edged = np.pad(heights.astype(np.float32), 1, mode="reflect", reflect_type="odd")
    down, across = (cv2.Sobel(edged, -1, dx, 1 - dx, scale=1 / 8 / size) for dx, size in enumerate(pixel_size))
    return down[1:-1, 1:-1], across[1:-1, 1:-1]


def slope_degrees(down: FloatArray, across: FloatArray) -> FloatArray:
    return np.asarray(np.degrees(np.arctan(np.sqrt(down**2 + across**2))))


def slope_of(heights: Reader, pixel_size: tuple[float, float]) -> Reader:
    """In degrees. `heights` must read beyond its grid."""

    def read(window: Window) -> FloatArray:
        return slope_degrees(*gradient(heights(window.grown(1))[0], pixel_size))[None, 1:-1, 1:-1]

    return read


def downhill(down: float, across: float, ground_steps: FloatArray) -> FloatArray:
    """The unit vector (east, north) in which a gradient falls."""
    fall = -np.array([down, across]) @ (ground_steps / np.linalg.norm(ground_steps, axis=1, keepdims=True))
    return np.asarray(fall / np.hypot(*fall) if fall.any() else np.full(2, np.nan))
