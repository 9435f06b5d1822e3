"""How far a result is from a reference."""

from __future__ import annotations

import numpy as np

from reliefkit.arrays import BoolArray, FloatArray

Z90 = 1.645  # sigmas that hold 90% of a normal distribution


def height_errors(result: FloatArray, reference: FloatArray) -> dict[str, float]:
    """Bias, MAE and RMSE in metres, and correlation, over the pixels that both have."""
    both = np.isfinite(result) & np.isfinite(reference)
    result, reference = result[both].astype(float), reference[both].astype(float)
    error, spreads = result - reference, result.std() * reference.std()
    covariance = np.mean((result - result.mean()) * (reference - reference.mean()))
    return {
        "bias": float(error.mean()),
        "mae": float(abs(error).mean()),
        "rmse": float(np.sqrt(np.mean(error**2))),
        "correlation": float(covariance / spreads) if spreads else 0.0,
    }


def coverage(error: FloatArray, sigma: FloatArray) -> float:
    """The share of errors inside the 90% interval."""
    return float(np.mean(abs(error) <= Z90 * sigma))


def iou(found: BoolArray, true: BoolArray) -> float:
    return float((found & true).sum() / (found | true).sum())
