"""Turning a network's own idea of its error into a sigma that holds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, NonNegativeFloat

from reliefkit.arrays import FloatArray
from reliefkit.measure import metrics


class Calibration(BaseModel, frozen=True, extra="forbid"):
    """From a network's raw spread to a sigma, of which 1.645 cover 90% of the errors at new sites."""

    offset: NonNegativeFloat = 0.0
    scale: NonNegativeFloat = 1.0

    def sigma(self, spread: FloatArray) -> FloatArray:
        return self.offset + self.scale * spread


def calibrate(sites: Sequence[tuple[FloatArray, FloatArray]]) -> Calibration:
    """From each site's (error, spread): the narrowest intervals that cover 90%, every site counting the same."""
    picks = [np.linspace(0, len(error) - 1, 50_000).astype(int) for error, _ in sites]
    error, spread = np.concatenate([np.stack(site)[:, at] for site, at in zip(sites, picks, strict=True)], axis=1)
    needed = abs(error) / metrics.Z90

    def fitted(shift: float) -> Calibration:
        scale = float(np.quantile(needed / (spread + shift), 0.9))
        return Calibration(offset=scale * shift, scale=scale)

    def pinball(calibration: Calibration) -> float:
        excess = needed - calibration.sigma(spread)
        return float(np.maximum(0.9 * excess, -0.1 * excess).mean())

    return min(map(fitted, np.geomspace(0.01, 10, 25).tolist()), key=pinball)
