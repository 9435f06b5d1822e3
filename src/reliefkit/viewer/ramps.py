"""Colour ramps that colour-blind readers can follow, each (256, 3) bytes."""

from __future__ import annotations

import cv2
import numpy as np

from reliefkit.arrays import Array


def _named(ramp: int) -> Array:
    return cv2.applyColorMap(np.arange(256, dtype=np.uint8), ramp).reshape(256, 3)[:, ::-1]


def _through(*colours: tuple[int, int, int]) -> Array:
    stops = np.linspace(0, 255, len(colours))
    return np.stack([np.interp(np.arange(256), stops, band) for band in np.transpose(colours)], 1).astype(np.uint8)


VIRIDIS = _named(cv2.COLORMAP_VIRIDIS)
MAGMA = _named(cv2.COLORMAP_MAGMA)
RED_TO_BLUE = _through((130, 10, 30), (225, 125, 95), (244, 244, 240), (100, 165, 205), (15, 60, 125))
