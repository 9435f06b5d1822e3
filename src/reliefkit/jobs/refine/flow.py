"""Rectified flow, for every backbone: a straight path from noise at t = 0 to a surface at t = 1.

Each patch has its own level u and scale s. In metres, noise is s·ε + u; the functions here work on (x - u) / s,
where it is plain ε. Networks predict the path's end, from which the velocity follows.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise, product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import BaseModel, PositiveFloat
from scipy import special

from reliefkit.arrays import FloatArray
from reliefkit.raster.tiling import Window

if TYPE_CHECKING:
    from torch import Tensor


INPUT_SPREAD = 0.25  # of a conditioning DSM, once normalised
FLATTEST = 0.01  # metres of spread, so that a perfectly flat patch has a scale
_NOISE_CELL = 64


class Frame(NamedTuple):
    """A patch's scale and level, in metres."""

    s: float
    u: float

    @classmethod
    def of(cls, heights: FloatArray, spread: float) -> Frame:
        """The frame in which the finite `heights` have a mean of zero and this `spread`."""
        finite = heights[np.isfinite(heights)]
        std, mean = (float(finite.std()), float(finite.mean())) if finite.size else (0.0, 0.0)
        return cls(max(std, FLATTEST) / spread, mean)

    def normalise(self, heights: FloatArray) -> FloatArray:
        return np.asarray((heights - self.u) / self.s)

    def restore(self, values: FloatArray) -> FloatArray:
        return np.asarray(self.s * values + self.u)


class Timing(BaseModel, frozen=True, extra="forbid"):
    """Where on the path to spend effort: a logit-normal distribution of t, as in SD3."""

    width: PositiveFloat = 1.0
    noise: PositiveFloat | None = None
    """Centre it where the noise is this many metres, whatever s is, so that neighbouring patches keep in step."""

    def at(self, quantile: FloatArray, s: float) -> FloatArray:
        centre = np.log(s / self.noise) if self.noise else 0
        return np.asarray(special.expit(centre + self.width * special.ndtri(quantile)))

    def steps(self, count: int, s: float) -> list[float]:
        """From 0 to 1, in `count` steps."""
        return list(self.at(np.linspace(0, 1, count + 1), s).tolist())


def between(noise: Tensor, target: Tensor, t: Tensor) -> Tensor:
    return (1 - t) * noise + t * target


def velocity(x: Tensor, target: Tensor, t: Tensor) -> Tensor:
    return (target - x) / (1 - t)


def euler[Values: (FloatArray, Tensor)](
    predict: Callable[[Values, float], Values], noise: Values, times: list[float]
) -> Values:
    """Follow the path from `noise`. `predict` gives its end, from a point and a time on it."""
    x = noise
    for t, later in pairwise(times):
        x = x + (later - t) / (1 - t) * (predict(x, t) - x)
    return x


def keyed_noise(window: Window, seed: int) -> FloatArray:
    """Unit noise that depends only on the seed and on each pixel's place, so that overlapping windows agree."""
    noise = np.empty(window.shape, np.float32)
    spans = (range(start // _NOISE_CELL, (stop - 1) // _NOISE_CELL + 1) for start, stop in window.ranges)
    for row, col in product(*spans):
        cell = Window(*(_NOISE_CELL * index for index in (row, col, row + 1, col + 1)))
        values = np.random.default_rng([seed, row % 2**32, col % 2**32]).standard_normal(cell.shape, np.float32)
        shared = cell.overlap(window)
        shared.cut(noise, window)[:] = shared.cut(values, cell)
    return noise
