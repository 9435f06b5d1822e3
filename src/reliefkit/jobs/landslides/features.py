"""From bands and heights to what the network is shown. Prediction and training both come through here.

Whatever is missing is zero: a band, the DEM, or a pixel under cloud.
"""

from __future__ import annotations

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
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
    channels = np.zeros(image.shape, np.float32)
    for channel, band, usual_dip, usual_rise in zip(channels, image, _USUAL_DIP, _USUAL_RISE, strict=True):
        if not (missing := np.isnan(band)).all():
            level = _local_mean(band)
            departure = band - level
            scale = np.maximum(level, _local_mean(np.maximum(-departure, 0)) / usual_dip)
            channel[:] = _arcsinh(departure / np.maximum(usual_rise * scale, 1e-12))
            channel[missing] = 0
    # Colour finer than two pixels is mostly what compression made of it, so all bands share one fine detail.
    coarse = np.stack([cv2.GaussianBlur(channel, (5, 5), 1) for channel in channels])
    return np.where(np.isnan(image), np.float32(0), coarse + (channels[:2] - coarse[:2]).mean(axis=0))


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


def _arcsinh(values: FloatArray) -> FloatArray:
    """NumPy's own is several times slower without AVX-512."""
    size = np.minimum(abs(values), 1e9)
    return np.asarray(np.copysign(np.log(size + np.sqrt(size * size + 1)), values))


def _local_mean(values: FloatArray) -> FloatArray:
    known = ~np.isnan(values)
    total, count = (
        cv2.resize(layer, None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA)
        for layer in (np.where(known, values, np.float32(0)), known.astype(np.float32))
    )
    return cv2.resize(np.nan_to_num(blur(total, _REACH, count)), values.shape[::-1])
