"""A result against a reference, broken down: by class, height and slope, and against a baseline."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from reliefkit.arrays import Array, BoolArray, FloatArray
from reliefkit.measure import metrics
from reliefkit.measure.bootstrap import paired_difference
from reliefkit.raster.classes import Cover

HEIGHT_BANDS = (-np.inf, 2, 5, 10, 20, np.inf)
SLOPE_BANDS = (0, 5, 15, 30, 45, 90)
BLOCKS = 12  # along a scene's longer side, for the bootstrap


@dataclass(frozen=True)
class Pairs:
    """One value of each for every place compared. Those that were not given are all NaN."""

    result: FloatArray
    reference: FloatArray
    baseline: FloatArray
    sigma: FloatArray
    cover: FloatArray
    slope: FloatArray
    rows: FloatArray
    cols: FloatArray

    def blocks(self, among: BoolArray) -> Array:
        """Which of some squares each place is in. Errors are correlated within one, and hardly between two."""
        rows, cols = (at[among] - at[among].min() for at in (self.rows, self.cols))
        side = max(rows.max(), cols.max(), 1) / BLOCKS * 1.000001
        return np.asarray(np.unique((rows // side * BLOCKS + cols // side).astype(int), return_inverse=True)[1])


def of_heights(pairs: Pairs) -> dict[str, Any]:
    def table(groups: Iterator[tuple[str, BoolArray]]) -> dict[str, dict[str, float]]:
        return {name: _errors(pairs.result[at], pairs.reference[at]) for name, at in groups if at.any()}

    above_ground = abs(np.percentile(pairs.reference, 2)) < 2
    levels = (
        HEIGHT_BANDS
        if above_ground
        else (-np.inf, *np.unique(np.percentile(pairs.reference, (25, 50, 75)).round()), np.inf)
    )
    figures: dict[str, Any] = {
        "overall": _errors(pairs.result, pairs.reference),
        "by_class": table((_class_name(c), pairs.cover == c) for c in np.unique(pairs.cover[~np.isnan(pairs.cover)])),
        "by_height": table(_bands(pairs.reference, levels, " m")),
        "by_slope": table(_bands(pairs.slope, SLOPE_BANDS, "°")),
    }
    if (known := ~np.isnan(pairs.sigma)).any():
        error, sigma = (pairs.result - pairs.reference)[known], pairs.sigma[known]
        fifths = [at for at in np.array_split(sigma.argsort(kind="stable"), 5) if len(at)]
        rows = {"all": np.arange(len(error))} | {f"fifth {number} by sigma": at for number, at in enumerate(fifths, 1)}
        figures["sigma"] = {
            name: {
                "mean_sigma": float(sigma[at].mean()),
                "rmse": float(np.sqrt(np.mean(error[at] ** 2))),
                "coverage_of_90": metrics.coverage(error[at], sigma[at]),
            }
            for name, at in rows.items()
        }
    statistics = {"rmse": lambda sums: np.sqrt(sums[1] / sums[0]), "mae": lambda sums: sums[2] / sums[0]}
    return figures | _against_baseline(
        pairs, lambda z, true: [np.ones(len(z)), (z - true) ** 2, abs(z - true)], statistics
    )


def of_mask(pairs: Pairs) -> dict[str, Any]:
    found, true = pairs.result > 0, pairs.reference > 0
    overall = {"count": len(true), **metrics.mask_scores(found, true)}
    statistics = {"f1": lambda sums: 2 * sums[0] / np.maximum(sums[1] + sums[2], 1)}
    return {"overall": overall} | _against_baseline(pairs, lambda z, t: [(z > 0) & (t > 0), z > 0, t > 0], statistics)


def of_classes(pairs: Pairs) -> dict[str, Any]:
    by_class = {
        _class_name(c): {
            "count": int((pairs.reference == c).sum()),
            **metrics.mask_scores(pairs.result == c, pairs.reference == c),
        }
        for c in np.unique(pairs.reference)
    }
    overall = {
        "count": len(pairs.result),
        "accuracy": float(np.mean(pairs.result == pairs.reference)),
        "mean_iou": float(np.mean([scores["iou"] for scores in by_class.values()])),
    }
    baseline = _against_baseline(
        pairs, lambda z, true: [np.ones(len(z)), z == true], {"accuracy": lambda s: s[1] / s[0]}
    )
    return {"overall": overall, "by_class": by_class} | baseline


def _against_baseline(
    pairs: Pairs,
    terms: Callable[[FloatArray, FloatArray], list[Array]],
    statistics: dict[str, Callable[[FloatArray], FloatArray]],
) -> dict[str, Any]:
    if not (both := ~np.isnan(pairs.baseline)).any():
        return {}
    blocks, reference = pairs.blocks(both), pairs.reference[both].astype(float)
    ours, theirs = (
        np.stack([np.bincount(blocks, t) for t in terms(z[both], reference)]) for z in (pairs.result, pairs.baseline)
    )
    return {"against_baseline": {name: paired_difference(ours, theirs, of) for name, of in statistics.items()}}


def _errors(result: FloatArray, reference: FloatArray) -> dict[str, float]:
    return {"count": len(result), **metrics.height_errors(result, reference)}


def _bands(values: FloatArray, edges: tuple[float, ...], unit: str) -> Iterator[tuple[str, BoolArray]]:
    for low, high in pairwise(edges):
        name = f"under {high:g}" if low == -np.inf else f"over {low:g}" if high == np.inf else f"{low:g} to {high:g}"
        yield name + unit, (values >= low) & (values < high)


def _class_name(number: float) -> str:
    return Cover(int(number)).label if number in range(len(Cover)) else f"class {number:g}"
