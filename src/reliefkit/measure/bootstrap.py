"""Whether one result is really better than another, when neighbouring errors are not independent."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from reliefkit.arrays import FloatArray

DRAWS = 10_000


def paired_difference(
    ours: FloatArray, theirs: FloatArray, statistic: Callable[[FloatArray], FloatArray]
) -> dict[str, float]:
    """Our statistic less theirs, with its 95% interval, from blocks drawn with replacement for both alike.

    Each side is (terms, blocks) sums, and `statistic` takes those sums added up over blocks.
    """
    count = ours.shape[1]
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), DRAWS).T
    low, high = np.percentile(statistic(ours @ draws) - statistic(theirs @ draws), [2.5, 97.5]).tolist()
    result, baseline = (float(statistic(sums.sum(axis=1))) for sums in (ours, theirs))
    return {"result": result, "baseline": baseline, "difference": result - baseline, "low": low, "high": high}
