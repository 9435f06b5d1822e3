"""The tiling engine: run a function over windows, on threads or a cluster, and keep the blocks that it makes."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from reliefkit.arrays import Array, FloatArray
from reliefkit.raster.tiling import Lattice, Window


class Elsewhere(Protocol):
    """Workers other than this process's threads."""

    def map[Block](
        self, function: Callable[[Window], Block], windows: Iterable[Window]
    ) -> Iterator[tuple[Window, Block]]: ...


Workers = int | Elsewhere


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_windows[Block](
    function: Callable[[Window], Block], windows: Iterable[Window], workers: Workers
) -> Iterator[tuple[Window, Block]]:
    """Each window with its block, in order. Only a few run ahead, so memory does not grow with the scene."""
    if not isinstance(workers, int):
        yield from workers.map(function, windows)
        return
    pool = ThreadPoolExecutor(workers)
    try:
        yield from in_order(lambda window: pool.submit(function, window), windows, lambda: 2 * workers)
    finally:
        pool.shutdown(cancel_futures=True)


def in_order(
    submit: Callable[[Window], Any], windows: Iterable[Window], ahead: Callable[[], int]
) -> Iterator[tuple[Window, Any]]:
    """`submit` gives a future, and `ahead` how many may be unfinished."""
    pending: deque[tuple[Window, Any]] = deque()
    for window in windows:
        pending.append((window, submit(window)))
        if len(pending) > ahead():
            done, future = pending.popleft()
            yield done, future.result()
    for done, future in pending:
        yield done, future.result()


class BlockStore:
    """A raster on disk, held as a lattice's overlapping windows and blended as it is read.

    No window is computed twice, they may arrive in any order, and the blend does not depend on that order.
    """

    def __init__(self, folder: Path, lattice: Lattice, bands: int, dtype: str) -> None:
        self.folder = folder
        self.lattice = lattice
        self.bands = bands
        self.dtype = np.dtype(dtype)
        self._shape = bands, lattice.size, lattice.size

    def fill(self, compute: Callable[[Window], Array | None], workers: Workers) -> Iterator[Window]:
        """Compute the windows that an earlier run did not, and yield every window once. None is an empty block."""
        dtype, missing = self.dtype, []
        for window in self.lattice:
            if self._has(window):
                yield window
            else:
                missing.append(window)

        def narrowed(window: Window) -> Array | None:
            values = compute(window)
            return None if values is None else np.ascontiguousarray(values, dtype)

        for window, values in map_windows(narrowed, missing, workers):
            if values is not None:
                unfinished = self._path(window).with_suffix(".part")
                unfinished.write_bytes(values.data)
                unfinished.replace(self._path(window))
            yield window

    def read(self, area: Window) -> FloatArray:
        """(bands, rows, cols). An empty window counts as zero."""
        total = np.zeros((self.bands, *area.shape), np.float32)
        for window in self.lattice.touching(area):
            if self._has(window):
                shared = window.overlap(area)
                stored = np.asarray(np.memmap(self._path(window), self.dtype, "r", shape=self._shape))
                values = shared.cut(stored, window).astype(np.float32, copy=False)
                shared.cut(total, area)[:] += values * self.lattice.weights(window, shared)
        return total

    def _has(self, window: Window) -> bool:
        # A power cut can leave a file that was renamed but never written.
        with suppress(FileNotFoundError):
            return self._path(window).stat().st_size == math.prod(self._shape) * self.dtype.itemsize
        return False

    def _path(self, window: Window) -> Path:
        return self.folder / f"{window.top}_{window.left}.block"
