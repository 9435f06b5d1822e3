"""How large a difference between two surfaces must be to be believed, at a pixel and over an area."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.measure.robust import core_spread, nmad

SLOPES = (0, 5, 10, 20, 30, 45, 60, 75, 90)  # degrees
FINEST_SIGMA = 0.02  # metres
FEWEST = 30  # values to take a spread from


@dataclass(frozen=True)
class Noise:
    """The errors of a difference, from ground that did not change."""

    slopes: tuple[float, ...]
    sigmas: tuple[float, ...]
    """At those slopes."""
    pixels: tuple[int, ...]
    shrinkages: tuple[float, ...]
    """The error of a mean over that many pixels, over one pixel's. Correlated errors shrink slowly."""

    @classmethod
    def fit(cls, patches: Sequence[FloatArray]) -> Noise:
        """Each patch is (2, rows, cols): the difference, NaN where it is not stable, and the slope."""
        difference, slope = np.hstack([patch[:, ~np.isnan(patch).any(axis=0)] for patch in patches])
        bands = [band for low, high in pairwise(SLOPES) if (band := (slope >= low) & (slope < high)).sum() >= FEWEST]
        bands = bands or [np.ones(len(slope), bool)]
        slopes = tuple(float(np.median(slope[band])) for band in bands)
        # Steeper ground is never surer.
        sigmas = np.maximum.accumulate([max(_spread(difference[band]), FINEST_SIGMA) for band in bands])
        scaled = [values / np.interp(steepness, slopes, sigmas) for values, steepness in patches]
        pixels, shrinkages = [1], [1.0]
        while len(means := np.concatenate([_block_means(z, 2 ** len(pixels)) for z in scaled])) >= FEWEST:
            independent = 0.5 ** len(pixels)
            pixels.append(4 ** len(pixels))
            shrinkages.append(float(np.clip(_spread(means), independent, shrinkages[-1])))
        return cls(slopes, tuple(sigmas.tolist()), tuple(pixels), tuple(shrinkages))

    def sigma(self, slope: FloatArray) -> FloatArray:
        return np.interp(slope, self.slopes, self.sigmas).astype(np.float32)

    def shrinkage(self, pixels: float) -> float:
        """Beyond the largest area that could be measured, errors are taken to shrink no more."""
        return float(np.exp(np.interp(np.log(max(pixels, 1)), np.log(self.pixels), np.log(self.shrinkages))))


def _spread(values: FloatArray) -> float:
    """Of the values near zero: the rest are change."""
    return nmad(values[abs(values) <= 5 * core_spread(values)])


def _block_means(values: FloatArray, side: int) -> FloatArray:
    """Of the blocks that are mostly stable."""
    rows, cols = (count // side for count in values.shape)
    if not rows or not cols:
        return np.empty(0)
    part = values[: rows * side, : cols * side]
    stable = abs(part) < 5
    total, share = (
        cv2.resize(layer.astype(np.float32), (cols, rows), interpolation=cv2.INTER_AREA)
        for layer in (np.where(stable, part, 0), stable)
    )
    return np.asarray(total[share > 0.7] / share[share > 0.7])
