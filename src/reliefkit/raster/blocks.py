"""The tiling engine: run a function over windows on threads, and keep the blocks that it makes."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.raster.tiling import Lattice, Window

Block = TypeVar("Block")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_windows(
    function: Callable[[Window], Block], windows: Iterable[Window], workers: int
) -> Iterator[tuple[Window, Block]]:
    """Each window with its block, in order. Only a few run ahead, so memory does not grow with the scene."""
    pending: deque[tuple[Window, Future[Block]]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for window in windows:
            pending.append((window, pool.submit(function, window)))
            if len(pending) > 2 * workers:
                done, future = pending.popleft()
                yield done, future.result()
        for done, future in pending:
            yield done, future.result()
    finally:
        pool.shutdown(cancel_futures=True)


class BlockStore:
    """A raster on disk, held as a lattice's overlapping windows and blended as it is read.

    No window is computed twice, they may arrive in any order, and the blend does not depend on that order.
    """

    def __init__(self, folder: Path, lattice: Lattice, bands: int, dtype: str) -> None:
        self.folder = folder
        self.lattice = lattice
        self.bands = bands
        self.dtype = dtype

    def put(self, window: Window, values: FloatArray) -> None:
        unfinished = self._path(window).with_suffix(".part.npy")
        np.save(unfinished, np.ascontiguousarray(values, self.dtype))
        unfinished.replace(self._path(window))

    def read(self, area: Window) -> FloatArray:
        """(bands, rows, cols). A window that was never put counts as zero."""
        total = np.zeros((self.bands, *area.shape), np.float32)
        for window in self.lattice.touching(area):
            if self._path(window).exists():
                shared = window.overlap(area)
                values = shared.cut(np.load(self._path(window), mmap_mode="r"), window)
                shared.cut(total, area)[:] += values * shared.cut(self.lattice.weights(window), window)
        return total

    def _path(self, window: Window) -> Path:
        return self.folder / f"{window.top}_{window.left}.npy"
