"""From a user's DSM to the network's view of it, and from its answer to rasters, figures and a preview."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.jobs.refine.predict import Prediction, View
from reliefkit.measure.calibration import Calibration
from reliefkit.raster.blocks import map_windows
from reliefkit.raster.imagery import Imagery
from reliefkit.raster.resampling import Reader, Resampled, padded
from reliefkit.raster.surface import Surface
from reliefkit.raster.tiling import Window
from reliefkit.raster.warping import warped
from reliefkit.raster.writing import BLOCK, PRECISION, SIGMA, Layer
from reliefkit.viewer import preview

LAYERS = (
    Layer("dsm.tif", ("refined surface height",), "m"),
    SIGMA,
    Layer("filled.tif", ("1 where a void was filled",), colours={0: (235, 235, 235), 1: (215, 70, 50)}),
    Layer("spread.tif", ("standard deviation of the samples",), "m"),
)
WORKING_SIZE = 0.3  # metres: the finest pixels that the models have seen
TRUSTED = 0.5  # metres. Where the correction is well under this, detail finer than the working pixels is kept.


def _working_step(surface: Surface) -> tuple[float, float]:
    """The DSM's own pixels, unless they are much finer than the models know, or far from square."""
    sizes = surface.location.pixel_size
    size = max(*sizes, WORKING_SIZE)
    return (1, 1) if size < 1.25 * min(sizes) else (size / sizes[0], size / sizes[1])


def view_of(surface: Surface, images: Sequence[Imagery]) -> View:
    location, step = surface.location, _working_step(surface)
    grid = location.grid.coarsened(step)
    pixel_size = max(by * size for by, size in zip(step, location.pixel_size, strict=True))
    read: Reader = surface.read
    if step != (1, 1):
        read = Resampled(surface.read, location.grid.shape, 1, step)
    col, row = ~grid.transform @ (0, 0)
    image = warped(images, grid, pixel_size) if images else None
    # Just off the half, where the corners of many grids lie and rounding could go either way.
    return View(read, grid.shape, pixel_size, image, (math.floor(0.3 - row), math.floor(0.3 - col)))


class Products:
    """The layers on a grid whose pixels are `step` (rows, cols) of the DSM's."""

    def __init__(
        self,
        surface: Surface,
        prediction: Prediction,
        calibration: Calibration,
        step: tuple[float, float],
        samples: int,
    ) -> None:
        self.surface = surface
        self.prediction = prediction
        self.calibration = calibration
        self.step = step
        self.grid = surface.location.grid.coarsened(step)
        self.layers = LAYERS if samples > 1 else LAYERS[:-1]
        self._sums: Counter[str] = Counter()

    def __len__(self) -> int:
        return math.prod(math.ceil(side / BLOCK) for side in self.grid.shape)

    def blocks(self, workers: int) -> Iterator[tuple[Window, list[FloatArray]]]:
        for window, (*layers, change) in map_windows(self._block, Window.whole(self.grid.shape).blocks(BLOCK), workers):
            sums = {"valid": ~np.isnan(layers[0]), "sigma": layers[1], "filled": layers[2], "change": change}
            self._sums.update({name: np.nansum(values, dtype=float).item() for name, values in sums.items()})
            yield window, layers[: len(self.layers)]

    def figures(self) -> dict[str, Any]:
        """Over the blocks made so far."""
        sums, pixels = self._sums, math.prod(self.grid.shape)
        return {
            "valid_share": round(sums["valid"] / pixels, 4),
            "filled_share": round(sums["filled"] / pixels, 4),
            "mean_change_m": round(sums["change"] / max(sums["valid"] - sums["filled"], 1), 2),
            "mean_sigma_m": round(sums["sigma"] / max(sums["valid"], 1), 2),
        }

    def draw(self, folder: Path, name: str) -> None:
        """The preview, from the layers written to `folder`."""
        location, raster = self.surface.location, self.surface.raster
        upright, aspect = location.orientation.apply, location.aspect
        across = location.extent[0 if location.orientation.transposed else 1]
        before = upright(self.surface.read(shape=raster.shape_within(preview.SIDE))[0])
        after, sigma = (upright(preview.thumbnail(folder / layer.file)) for layer in LAYERS[:2])
        change = abs(cv2.resize(after, before.shape[::-1], interpolation=cv2.INTER_NEAREST) - before)
        panels = [
            preview.hillshade_panel(f"{raster.name}, with voids in red", before, across, aspect),
            preview.hillshade_panel("Refined", after, across, aspect),
            preview.metres_panel("Size of the change", change, aspect),
            preview.metres_panel("Uncertainty (sigma)", sigma, aspect, cv2.COLORMAP_MAGMA),
        ]
        preview.write_preview(folder / name, panels)

    def _block(self, window: Window) -> list[FloatArray]:
        shape = self.surface.location.grid.shape
        read = self._on_own_grid if self.step == (1, 1) else Resampled(self._on_own_grid, shape, 5, self.step)
        height, raw_sigma, spread, known, change = read(window)
        filled = np.where(np.isnan(height), np.nan, known < 0.5)
        sigma = np.ceil(self.calibration.sigma(raw_sigma) / PRECISION) * PRECISION
        height, spread = (np.round(layer / PRECISION) * PRECISION for layer in (height, spread))
        return [height, sigma, filled, spread, change]

    def _on_own_grid(self, window: Window) -> FloatArray:
        """The prediction's four layers on the DSM's pixels, and the size of the change."""
        heights, step = self.surface.read(window)[0], _working_step(self.surface)
        layers = self.prediction.read(window) if step == (1, 1) else self._enlarged(window, heights, step)
        change = np.where(layers[3] > 0.5, abs(layers[0] - heights), 0 * layers[0])
        return np.concatenate([layers, change[None]])

    def _enlarged(self, window: Window, heights: FloatArray, step: tuple[float, float]) -> FloatArray:
        view = self.prediction.view
        given = padded(view.dsm, view.shape, 1)

        def working(area: Window) -> FloatArray:
            layers = self.prediction.read(area.grown(1))
            covered = ~np.isnan(layers[0])
            # Working pixels reach a little past the footprint, so voids are filled only well inside it.
            inner = cv2.erode(covered.astype(np.uint8), np.ones((3, 3), np.uint8))
            stack = np.stack([*layers[:3], layers[0] - given(area.grown(1))[0], covered, inner])
            return np.asarray(np.nan_to_num(stack[:, 1:-1, 1:-1]))

        *layers, covered, inner = Resampled(working, view.shape, 6, (1 / step[0], 1 / step[1]))(window)
        known = ~np.isnan(heights)
        share = np.where((inner > 0.99) | (known & (covered > 0)), covered, np.nan)
        smooth, raw_sigma, spread, correction = np.stack(layers) / share
        detail = np.nan_to_num(heights + correction - smooth) * np.exp(-((correction / TRUSTED) ** 2))
        return np.stack([smooth + detail, raw_sigma, spread, known + 0 * share])
