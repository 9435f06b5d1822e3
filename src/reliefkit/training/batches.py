"""How the crops of a batch are shared out among a recipe's sources, and made ahead of the network."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from reliefkit.arrays import Array

Batch = dict[str, Tensor]


def worker_random(seed: int) -> np.random.Generator:
    """A stream of its own for each of a loader's workers."""
    worker = get_worker_info()
    return np.random.default_rng([seed, worker.id if worker else 0])


def draw_sources(shares: Sequence[float], count: int, random: np.random.Generator) -> Array:
    """Evenly spaced draws give every small batch the same mix of sources, which steadies the gradient."""
    totals = np.cumsum(shares)
    return np.searchsorted(totals / totals[-1], (np.arange(count) + random.random(count)) / count)


def collated(samples: Sequence[Mapping[str, Array]]) -> Batch:
    """Each of the first sample's arrays, stacked over the samples that have it."""
    stacks = {name: np.stack([one[name] for one in samples if name in one], dtype=np.float32) for name in samples[0]}
    return {name: tensor_of(values) for name, values in stacks.items()}


def tensor_of(values: Array) -> Tensor:
    """Images get their channels last. NumPy copies them: PyTorch would start a second pool, and slow the first."""
    if values.ndim != 4:
        return torch.from_numpy(values)
    return torch.from_numpy(np.ascontiguousarray(values.transpose(0, 2, 3, 1))).permute(0, 3, 1, 2)


def loaded(samples: IterableDataset[Batch], processes: int) -> Iterator[Batch]:
    """From so many processes, or from one thread. Only forked processes share the data set without copying it."""
    if processes and sys.platform == "linux":
        yield from DataLoader(samples, None, num_workers=processes, multiprocessing_context="fork", pin_memory=True)
        return
    stream = iter(samples)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, stream)
        while True:
            batch, coming = coming.result(), pool.submit(next, stream)
            yield batch
