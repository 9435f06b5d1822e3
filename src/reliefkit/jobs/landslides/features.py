"""From bands and heights to what the network is shown. Prediction and training both come through here.

Whatever is missing is zero: a band, the DEM, or a pixel under cloud.
"""

from __future__ import annotations

import cv2
import numpy as np

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.measure.slope import gradient, slope_degrees
from reliefkit.raster.filters import blur, interpolate

PIXEL_SIZE = 10.0  # metres
MULTIPLE = 64  # of a window's sides
BANDS = ("B04", "B03", "B02", "B08", "B11", "B12")
TERRAIN_CHANNELS = 4

# How far below its local mean a band lies, as a share of that mean, in a clear top-of-atmosphere image of hills.
_USUAL_DIP = (0.11, 0.07, 0.036, 0.11, 0.13, 0.15)
_USUAL_RISE = (0.4, 0.2, 0.1, 0.3, 0.35, 0.5)  # the same share, for a faint scar
_CELL, _REACH = 8, 5.0  # the local mean is over about `_REACH` cells of `_CELL` pixels


def optical(image: FloatArray) -> FloatArray:
    """From `BANDS` in any unit: each pixel's contrast with its surroundings, which a band's gain does not change.

    Haze lowers contrast, so an image with more than is usual, such as L2A, is scaled back to the usual.
    """
    channels, unknown = np.zeros(image.shape, np.float32), np.isnan(image)
    detail = np.zeros(image.shape[1:], np.float32)
    for number, (band, missing) in enumerate(zip(image, unknown, strict=True)):
        if not missing.all():
            contrast = _contrast(band, missing, _USUAL_DIP[number], _USUAL_RISE[number])
            channels[number] = cv2.GaussianBlur(contrast, (5, 5), 1)
            if number < 2:
                detail += contrast - channels[number]
    # Colour finer than two pixels is mostly what compression made of it, so all bands share one fine detail.
    channels += detail / 2
    np.copyto(channels, 0, where=unknown)
    return channels


def terrain(heights: FloatArray) -> FloatArray:
    """From (rows, cols) metres: the two gradients, the slope, and how far the ground stands above its neighbours."""
    if (missing := np.isnan(heights)).all():
        return np.zeros((TERRAIN_CHANNELS, *heights.shape), np.float32)
    # Smoothed, a 30 m DEM and a 1 m one look much alike, and whole metres leave no terraces.
    smooth = cv2.GaussianBlur(interpolate(heights - np.nanmean(heights)), (0, 0), 1.5, borderType=cv2.BORDER_REPLICATE)
    down, across = gradient(smooth, (PIXEL_SIZE, PIXEL_SIZE))
    bulge = smooth - cv2.GaussianBlur(smooth, (0, 0), 4, borderType=cv2.BORDER_REPLICATE)
    channels = np.stack([down, across, (slope_degrees(down, across) - 20) / 12, bulge / 4])
    return np.where(missing, 0, channels.clip(-4, 4)).astype(np.float32)


def _contrast(band: FloatArray, missing: BoolArray, usual_dip: float, usual_rise: float) -> FloatArray:
    seen = _cells((~missing).astype(np.float32))

    def local_mean(values: FloatArray) -> FloatArray:
        return cv2.resize(np.nan_to_num(blur(_cells(values), _REACH, seen)), band.shape[::-1])

    departure = np.where(missing, np.float32(0), band) if missing.any() else band.copy()
    departure -= (level := local_mean(departure))
    np.copyto(departure, 0, where=missing)
    scale = np.maximum(level, local_mean(np.minimum(departure, 0)) / -usual_dip)
    departure /= np.maximum(usual_rise * scale, 1e-12)
    return _arcsinh(departure)


def _arcsinh(values: FloatArray) -> FloatArray:
    """NumPy's own is several times slower without AVX-512."""
    size = np.minimum(abs(values), 1e9)
    size += np.sqrt(size * size + 1)
    return np.asarray(np.copysign(np.log(size, out=size), values, out=size))


def _cells(values: FloatArray) -> FloatArray:
    return cv2.resize(values, None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA)
