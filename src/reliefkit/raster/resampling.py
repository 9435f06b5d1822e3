"""One raster seen at another pixel size, a window at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.raster.tiling import Shape, Window

if TYPE_CHECKING:
    from scipy import sparse

Reader = Callable[[Window], FloatArray]
"""Gives the (bands, rows, cols) values in a window, with NaN for nodata."""

CHUNK = 1024  # source pixels read at once, per side: what bounds memory when shrinking a lot


@dataclass(frozen=True)
class Resampled:
    """A `Reader` of `source` whose pixels are `step` (rows, cols) source pixels wide, from the same corner.

    A triangle filter interpolates when enlarging and averages when shrinking. Nodata has no weight, so a
    pixel is NaN only where nothing valid is in reach. A value never depends on the window that asked for it.
    """

    source: Reader
    source_shape: Shape
    bands: int
    step: tuple[float, float]

    @classmethod
    def to_shape(cls, source: Reader, source_shape: Shape, bands: int, shape: Shape) -> Resampled:
        return cls(source, source_shape, bands, (source_shape[0] / shape[0], source_shape[1] / shape[1]))

    def __call__(self, window: Window) -> FloatArray:
        (rows, top, bottom), (cols, left, right) = map(_filter, window.ranges, self.step, self.source_shape)
        total = np.zeros((self.bands, *window.shape), np.float32)
        weight = np.zeros(window.shape, np.float32)
        for chunk in Window(top, left, bottom, right).blocks(CHUNK):
            down, across = rows[:, chunk.top : chunk.bottom], cols[:, chunk.left : chunk.right]
            values = self.source(chunk)
            valid = ~np.isnan(values[0])
            if valid.all():
                weight += np.outer(down.sum(axis=1), across.sum(axis=1))
            else:
                values = np.where(valid, values, 0)
                weight += _apply(down, across, valid.astype(np.float32))
            for summed, band in zip(total, values, strict=True):
                summed += _apply(down, across, band)
        total /= np.where(weight > 0, weight, np.nan)
        return total


def padded(source: Reader, shape: Shape, bands: int) -> Reader:
    """`source`, with NaN beyond its `shape`."""

    def read(window: Window) -> FloatArray:
        values = np.full((bands, *window.shape), np.nan, np.float32)
        if all((inside := window.overlap(Window.whole(shape))).shape):
            inside.cut(values, window)[:] = source(inside)
        return values

    return read


def held(source: Reader, area: Window) -> Reader:
    """`source`, with `area` read once and kept."""
    values = source(area)
    return lambda window: window.cut(values, area) if window.overlap(area) == window else source(window)


def resize(values: FloatArray, shape: Shape) -> FloatArray:
    """(bands, rows, cols) values in memory, over the same ground in another shape."""
    reader = Resampled.to_shape(lambda window: window.cut(values), values.shape[1:], len(values), shape)
    return reader(Window.whole(shape))


def _apply(down: sparse.csr_array, across: sparse.csr_array, band: FloatArray) -> FloatArray:
    # Sparse products run along rows only, so one transposition is needed: of the smaller array.
    band = band.astype(np.float32, copy=False)
    if down.shape[0] < down.shape[1]:
        return np.asarray(cv2.transpose(across @ cv2.transpose(down @ band)))
    return np.asarray(down @ cv2.transpose(across @ cv2.transpose(band)))


@lru_cache(maxsize=512)  # a row of windows shares one, and so does a column
def _filter(span: tuple[int, int], step: float, length: int) -> tuple[sparse.csr_array, int, int]:
    """The (target, source) weights along one axis, and the span of source pixels that they use."""
    from scipy import sparse  # slow to import, and many runs resample nothing

    radius = max(step, 1.0)
    centres = (np.arange(*span) + 0.5) * step - 0.5
    sources = np.ceil(centres - radius).astype(int)[:, None] + np.arange(math.ceil(2 * radius) + 1)
    weights = 1 - abs(sources - centres[:, None]) / radius
    inside = (centres > -0.5) & (centres < length - 0.5 + step / 2)
    used = (weights > 1e-6) & (sources >= 0) & (sources < length) & inside[:, None]
    entries = (weights[used].astype(np.float32), (np.nonzero(used)[0], sources[used]))
    matrix = sparse.csr_array(entries, shape=(len(centres), length))
    return matrix, int(sources[used].min(initial=length)), int(sources[used].max(initial=-1)) + 1


def working_shape(shape: Shape, pixel_size: tuple[float, float], working_size: float) -> Shape:
    """The shape that covers the same ground with square pixels of about `working_size` metres."""
    rows, cols = (max(1, round(count * size / working_size)) for count, size in zip(shape, pixel_size, strict=True))
    return rows, cols
