"""Statistics that a minority of wild values does not move."""

from __future__ import annotations

import numpy as np

from reliefkit.arrays import FloatArray


def nmad(values: FloatArray) -> float:
    """The median absolute deviation, scaled to equal the standard deviation of a normal distribution."""
    return float(1.4826 * np.median(abs(values - np.median(values))))


def core_spread(residuals: FloatArray) -> float:
    """A sigma about zero from the smallest third, which holds even where most values are wild."""
    return float(np.quantile(abs(residuals), 1 / 3) / 0.4307)


def biweight(scaled: FloatArray) -> FloatArray:
    """Tukey's weights, for residuals in sigmas: 1 at zero, and none beyond four."""
    return np.asarray(np.maximum(1 - (scaled / 4) ** 2, 0) ** 2)


def densest(values: FloatArray) -> float:
    """The mode, at whatever scale the values have: the middle of the narrowest range that holds a quarter."""
    ordered, count = np.sort(values), len(values) // 4
    start = int((ordered[count:] - ordered[: len(values) - count]).argmin())
    return float(ordered[start + count // 2])
