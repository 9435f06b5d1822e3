"""The one path from a scene to probabilities, for users, validation and benchmarks alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.jobs.landslides import features
from reliefkit.raster.blocks import BlockStore, Workers
from reliefkit.raster.orientation import ALL_EIGHT, Orientation
from reliefkit.raster.resampling import Reader, padded
from reliefkit.raster.tiling import Lattice, Shape, Window

Network = Callable[[FloatArray, FloatArray], FloatArray]

WINDOW, OVERLAP = 512, 48


@dataclass(frozen=True)
class View:
    """A scene as the network needs to know it, on pixels of about 10 m."""

    bands: Reader
    shape: Shape
    dem: Reader | None = None
    orientation: Orientation = ALL_EIGHT[0]


class Prediction:
    """The network's answer for a whole scene, in a scratch folder."""

    def __init__(self, view: View, folder: Path) -> None:
        self.view = view
        self.lattice = Lattice.fitted(view.orientation.turned(view.shape), WINDOW, OVERLAP, features.MULTIPLE)
        self._store = BlockStore(folder, self.lattice, 2, "float16")

    def run(self, network: Network, *, workers: Workers) -> Iterator[Window]:
        """Compute every window, yielding each as it is stored."""
        view, upright = self.view, self.view.orientation.upright
        read_bands = upright(padded(view.bands, view.shape, len(features.BANDS)), view.shape)
        read_dem = upright(padded(view.dem, view.shape, 1), view.shape) if view.dem else None

        def compute(window: Window) -> FloatArray | None:
            bands = read_bands(window)
            if not (seen := ~np.isnan(bands[0])).any():
                return None
            dem = read_dem(window)[0] if read_dem else np.full(window.shape, np.nan)
            probability = network(features.optical(bands)[None], features.terrain(dem)[None])[0, 0]
            return np.stack([probability, seen])

        return self._store.fill(compute, workers)

    def read(self, window: Window) -> FloatArray:
        """(1, rows, cols) probabilities, with NaN where the ground was not seen."""
        probability, seen = self.view.orientation.as_stored(self._store.read, self.view.shape)(window)
        return np.asarray(np.where(seen > 0.5, probability.clip(0, 1), np.nan)[None])
