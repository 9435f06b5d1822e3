"""How the crops of a batch are shared out among a recipe's sources."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from torch.utils.data import get_worker_info

from reliefkit.arrays import Array


def worker_random(seed: int) -> np.random.Generator:
    """A stream of its own for each of a loader's workers."""
    worker = get_worker_info()
    return np.random.default_rng([seed, worker.id if worker else 0])


def draw_sources(shares: Sequence[float], count: int, random: np.random.Generator) -> Array:
    """Evenly spaced draws give every small batch the same mix of sources, which steadies the gradient."""
    totals = np.cumsum(shares)
    return np.searchsorted(totals / totals[-1], (np.arange(count) + random.random(count)) / count)
