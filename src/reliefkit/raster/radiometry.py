"""From an image's own numbers to what a network sees: a stretch, and no holes."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from reliefkit.arrays import FloatArray


@dataclass(frozen=True)
class Stretch:
    """The values, per band, that become dark and bright. Multiplying an image by a constant cancels out."""

    low: FloatArray
    high: FloatArray
    gamma: float

    @classmethod
    def fit(cls, pixels: FloatArray, *, balance: float = 0.5) -> Stretch:
        """From 2 to 98% of the valid (bands, ...) `pixels`.

        `balance` runs from one stretch for all bands (0), which keeps a sensor's colour cast, to one for
        each (1), which turns a scene of nothing but forest grey.
        """
        pixels = pixels.reshape(len(pixels), -1)
        low, median, high = np.percentile(pixels[:, ~np.isnan(pixels[0])], [2, 50, 98], axis=1)
        # A plain field or a lake has no dark end, and stretching it fully would turn noise into texture.
        low = np.minimum(low, high - np.maximum(0.6 * abs(high), 1e-12))
        low = balance * low + (1 - balance) * low.min()
        high = balance * high + (1 - balance) * high.max()
        # Linear radiance, or a few bright roofs, would leave most of the scene in the dark.
        typical = np.clip(np.mean((median - low) / (high - low)), 0.05, 0.9)
        gamma = float(np.clip(np.log(0.42) / np.log(typical), 0.6, 1))
        return cls(low.astype(np.float32), high.astype(np.float32), gamma)

    def __call__(self, image: FloatArray) -> FloatArray:
        """(bands, rows, cols) in 0 to 1. The ends roll off, so that bright roofs and shadows keep detail."""
        level = np.subtract(image, self.low[:, None, None], order="C")
        level /= (self.high - self.low)[:, None, None]
        stretched: FloatArray = level.clip(1e-20, 1)
        outside = np.flatnonzero(abs(level - stretched) > 1e-20)
        beyond = level.take(outside) - stretched.take(outside)
        if self.gamma != 1:
            stretched = np.exp(self.gamma * np.log(stretched))  # faster than **
        stretched *= 0.72
        stretched += 0.08
        room = np.where(beyond > 0, np.float32(0.2), np.float32(0.08))
        stretched.ravel()[outside] += room * np.tanh(0.72 * beyond / room)
        return stretched


def fill_holes(image: FloatArray) -> FloatArray:
    """(bands, rows, cols) with each NaN mirrored from across the nearest edge of the valid pixels.

    A constant fill would look like a shadow or a roof, and raise a wall along the edge of the data.
    """
    hole = np.isnan(image[0])
    if not hole.any():
        return image
    _, labels = cv2.distanceTransformWithLabels(hole.astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    position_of_label = np.zeros(hole.size + 1, np.intp)
    position_of_label[labels[~hole]] = np.flatnonzero(~hole)
    at = np.array(np.nonzero(hole))
    nearest = np.array(np.unravel_index(position_of_label[labels[hole]], hole.shape))
    mirrored = np.clip(2 * nearest - at, 0, np.array(hole.shape)[:, None] - 1)
    rows, cols = np.where(hole[mirrored[0], mirrored[1]], nearest, mirrored)
    filled = image.copy()
    filled[:, hole] = image[:, rows, cols]
    return filled
