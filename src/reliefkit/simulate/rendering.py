"""From a surface and its colours to a photograph: sun, sky, cast shadows and a leaning view."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from reliefkit.arrays import BoolArray, FloatArray

GAMMA = 2.2
SKY_TINT = np.array([0.82, 1.0, 1.3], np.float32)


@dataclass(frozen=True)
class Sun:
    """Degrees clockwise from north, and above the horizon. `sky` is the share of light that reaches shade."""

    azimuth: float
    elevation: float
    sky: float = 0.15

    @classmethod
    def random(cls, random: np.random.Generator) -> Sun:
        return cls(random.uniform(0, 360), random.triangular(28, 54, 72), 0.06 * 8 ** random.random())


def sunlit(surface: FloatArray, pixel_size: float, sun: Sun) -> FloatArray:
    """1 where the sun reaches a north-up surface and 0 in cast shadow, with a soft edge."""
    rows, cols = surface.shape
    side = math.ceil(math.hypot(rows, cols)) + 2
    # With the sun turned to the top, every ray runs down a column and one running maximum traces them all.
    turn = cv2.getRotationMatrix2D(((cols - 1) / 2, (rows - 1) / 2), sun.azimuth, 1)
    turn[:, 2] += (side - cols) / 2, (side - rows) / 2
    turned = cv2.warpAffine(surface, turn, (side, side), borderMode=cv2.BORDER_REPLICATE)
    fall = pixel_size * math.tan(math.radians(sun.elevation))
    above_ray = turned + fall * np.arange(side, dtype=np.float32)[:, None]
    depth = np.maximum.accumulate(above_ray) - above_ray
    light = np.clip(1.3 - depth / (2 * fall), 0, 1)
    return cv2.warpAffine(light, turn, (cols, rows), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def illuminate(albedo: FloatArray, direct: FloatArray, sun: Sun, open_sky: FloatArray | float = 1.0) -> FloatArray:
    """(rows, cols, 3) colours under `direct` sunlight (1 on open, level ground) and bluish skylight."""
    light = (1 - sun.sky) * direct[..., None] + sun.sky * SKY_TINT * np.asarray(open_sky, np.float32)[..., None]
    return np.asarray(albedo * light ** (1 / GAMMA))


def shade(albedo: FloatArray, surface: FloatArray, pixel_size: float, sun: Sun) -> FloatArray:
    """The surface seen from straight above."""
    south, east = (_slope(surface, axis) / pixel_size for axis in (0, 1))
    azimuth, elevation = math.radians(sun.azimuth), math.radians(sun.elevation)
    toward_sun = east * math.sin(azimuth) - south * math.cos(azimuth)
    facing = np.maximum(1 - toward_sun / math.tan(elevation), 0) / np.sqrt(1 + east**2 + south**2)
    sunken = np.maximum(cv2.GaussianBlur(surface, (0, 0), 3 / pixel_size) - surface, 0)
    return illuminate(albedo, facing * sunlit(surface, pixel_size, sun), sun, 1 / (1 + 0.12 * sunken))


def lean(
    image: FloatArray, height: FloatArray, walled: BoolArray, shift: tuple[float, float], wall: FloatArray
) -> FloatArray:
    """An off-nadir view, in which each metre of height moves a point `shift` (rows, cols) pixels.

    Walls, in the colour `wall` with rows of windows, appear under the `walled` pixels.
    """
    step = 0.7 / max(math.hypot(*shift), 1e-6)
    view = np.where((height > step)[..., None], 0.6 * image, image)
    rows, cols = np.nonzero(height > step)
    for level in np.arange(step, height.max(), step):
        reaching = height[rows, cols] >= level
        rows, cols = rows[reaching], cols[reaching]
        side = (height[rows, cols] >= level + step)[:, None]
        windows = (level % 3.1 > 1.6) * ((rows + cols) % 7 < 4)
        sides = np.where(walled[rows, cols, None], (1 - 0.45 * windows)[:, None] * wall, 0.7 * image[rows, cols])
        to_rows = np.clip(rows + round(level * shift[0]), 0, height.shape[0] - 1)
        to_cols = np.clip(cols + round(level * shift[1]), 0, height.shape[1] - 1)
        view[to_rows, to_cols] = np.where(side, sides, image[rows, cols])
    return view


def _slope(surface: FloatArray, axis: int) -> FloatArray:
    """The gentler of the steps to either side, so that a wall does not tilt the roof and street beside it."""
    before = np.diff(surface, axis=axis, prepend=surface.take([0], axis))
    after = np.diff(surface, axis=axis, append=surface.take([-1], axis))
    return np.where(abs(before) < abs(after), before, after)
