"""The look of a DSM fused from dozens of pairs, without matching dozens of pairs.

Fusion averages the noise away and leaves what every pair gets wrong: fat roofs, filled gaps and round corners.
"""

from __future__ import annotations

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.raster.filters import disc
from reliefkit.simulate.stereo import noise


def fused_look(surface: FloatArray, random: np.random.Generator) -> FloatArray:
    """From float32 (rows, cols) metres with no voids. Sizes are in pixels, as a matcher's window is."""

    def patchy(wavelength: float, level: float, sharpness: float) -> FloatArray:
        return np.asarray(np.clip(0.5 + sharpness * (noise(surface, wavelength, random) + level), 0, 1))

    # Porous crowns come out whole, and poles and fences not at all.
    dsm = cv2.morphologyEx(surface, cv2.MORPH_CLOSE, disc(1))
    dsm = cv2.morphologyEx(dsm, cv2.MORPH_OPEN, disc(random.integers(1, 4)))
    dsm += patchy(50, -0.7, 1.5) * (cv2.morphologyEx(dsm, cv2.MORPH_OPEN, disc(7)) - dsm)
    fat = random.uniform(-1.2, 0.8)
    dsm += patchy(20, fat + 0.6, 3) * (cv2.dilate(dsm, disc(1)) - dsm)
    dsm += patchy(14, fat - 0.4, 3) * (cv2.dilate(dsm, disc(2)) - dsm)
    # The side that is hidden or in shadow spreads furthest.
    spread = cv2.dilate(dsm, disc(2), anchor=random.integers(5, size=2).tolist(), borderType=cv2.BORDER_REPLICATE)
    dsm += patchy(24, fat - 0.2, 2) * (spread - dsm)
    for reach in (random.integers(2, 5), random.integers(5, 10)):
        dsm += patchy(24, fat + 1.2 - reach / 5, 0.6) * (cv2.morphologyEx(dsm, cv2.MORPH_CLOSE, disc(reach)) - dsm)
    dsm += patchy(30, fat, 0.4) * np.maximum(cv2.GaussianBlur(dsm, (0, 0), random.uniform(2, 6)) - dsm, 0)
    dsm = cv2.medianBlur(_jittered(dsm, 7, random.uniform(0.3, 1), random), 5)
    dsm = _jittered(dsm, 1.5, random.uniform(0.1, 0.7), random)
    dsm = cv2.GaussianBlur(dsm, (0, 0), random.triangular(0.2, 0.4, 1.2))
    grain = 0.02 * 8 ** random.random() * (noise(dsm, 2, random) + noise(dsm, 8, random))
    return np.asarray(dsm + grain, np.float32)


def _jittered(dsm: FloatArray, wavelength: float, pixels: float, random: np.random.Generator) -> FloatArray:
    rows, cols = (at + pixels * noise(dsm, wavelength, random) for at in np.indices(dsm.shape, np.float32))
    return cv2.remap(dsm, cols, rows, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
