"""How far a result is from a reference."""

from __future__ import annotations

import math

import numpy as np

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.measure.robust import nmad

Z90 = 1.645  # sigmas that hold 90% of a normal distribution


def height_errors(result: FloatArray, reference: FloatArray) -> dict[str, float]:
    """Over the pixels that both have. All but the correlation are in metres, and `p95` is of the error's size."""
    both = np.isfinite(result) & np.isfinite(reference)
    result, reference = result[both].astype(float), reference[both].astype(float)
    error, spreads = result - reference, result.std() * reference.std()
    covariance = np.mean((result - result.mean()) * (reference - reference.mean()))
    return {
        "bias": float(error.mean()),
        "mae": float(abs(error).mean()),
        "rmse": float(np.sqrt(np.mean(error**2))),
        "nmad": nmad(error),
        "p95": float(np.percentile(abs(error), 95)),
        "correlation": float(covariance / spreads) if spreads else 0.0,
    }


def coverage(error: FloatArray, sigma: FloatArray) -> float:
    """The share of errors inside the 90% interval."""
    return float(np.mean(abs(error) <= Z90 * sigma))


class Errors:
    """Figures over more errors than memory holds."""

    def __init__(self) -> None:
        self._sums = np.zeros(5)

    def add(self, error: FloatArray, sigma: FloatArray | float = 0) -> None:
        covered = np.sum(abs(error) <= Z90 * sigma)
        error = error[np.isfinite(error)].astype(float)
        self._sums += np.array([error.size, error @ error, abs(error).sum(), error.sum(), covered])

    def figures(self) -> dict[str, float]:
        square, mae, bias, covered = (self._sums[1:] / max(self._sums[0], 1)).tolist()
        return {"rmse": math.sqrt(square), "mae": mae, "bias": bias, "coverage": covered} if self._sums[0] else {}


def mask_counts(found: BoolArray, true: BoolArray) -> tuple[int, int, int]:
    return int((found & true).sum()), int(found.sum()), int(true.sum())


def mask_scores(found: BoolArray, true: BoolArray) -> dict[str, float]:
    return scores_of_counts(*mask_counts(found, true))


def scores_of_counts(hits: int, found: int, true: int) -> dict[str, float]:
    """Precision, recall, F1 and IoU. Each is zero where it would divide by zero."""
    return {
        "precision": hits / max(found, 1),
        "recall": hits / max(true, 1),
        "f1": 2 * hits / max(found + true, 1),
        "iou": hits / max(found + true - hits, 1),
    }


def modal_offset(difference: FloatArray, *, limit: float = 100.0, bins: int = 4096) -> float:
    """The vertical offset between two surfaces, in metres.

    The mode, unlike the median, stays on unchanged ground when most of a scene is forest or has changed.
    """
    counts, edges = np.histogram(difference[np.isfinite(difference)], bins, (-limit, limit))
    return float(edges[counts.argmax()] + limit / bins) if counts.any() else math.nan


def sharpness(result: FloatArray, reference: FloatArray) -> float:
    """The root mean square step between neighbours, over the reference's. Blur is under 1, and noise over."""
    both = np.isfinite(result) & np.isfinite(reference)
    ours, theirs = (
        sum(np.nansum(np.diff(np.where(both, surface, np.nan), axis=axis) ** 2) for axis in (0, 1))
        for surface in (result, reference)
    )
    return math.sqrt(ours / theirs) if theirs else 1.0


def frechet_distance(first: FloatArray, second: FloatArray) -> float:
    """Between the normal distributions fitted to two sets of (samples, features)."""
    one, other = (np.cov(features, rowvar=False) for features in (first, second))
    shared = np.sqrt(np.maximum(np.linalg.eigvals(one @ other).real, 0)).sum()
    return float(((first.mean(axis=0) - second.mean(axis=0)) ** 2).sum() + np.trace(one + other) - 2 * shared)


def summary(scores: dict[str, dict[str, float]]) -> str:
    """Each site's figures, on one line."""
    return "; ".join(
        f"{name} " + " ".join(f"{key} {value:.2f}" for key, value in figures.items())
        for name, figures in scores.items()
    )
