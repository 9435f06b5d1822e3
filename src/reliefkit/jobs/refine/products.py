"""From a user's DSM to the network's view of it, and from its answer to rasters, figures and a preview."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.jobs.refine.predict import Prediction, View
from reliefkit.measure.calibration import Calibration
from reliefkit.raster.classes import NO_AND_YES
from reliefkit.raster.imagery import Imagery
from reliefkit.raster.resampling import Reader, Resampled, padded
from reliefkit.raster.surface import Surface
from reliefkit.raster.tiling import Window
from reliefkit.raster.warping import images_on
from reliefkit.raster.writing import DSM, SIGMA, Layer, Writer, rounded, rounded_up
from reliefkit.viewer.preview import SIDE, Sheet, thumbnail
from reliefkit.viewer.ramps import MAGMA

LAYERS = (
    DSM,
    SIGMA,
    Layer("filled.tif", ("1 where a void was filled",), colours=NO_AND_YES),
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
    image = images_on(images, location.coarsened(step)) if images else None
    # Just off the half, where the corners of many grids lie and rounding could go either way.
    return View(
        read, grid.shape, pixel_size, image, (math.floor(0.3 - row), math.floor(0.3 - col)), location.orientation
    )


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
        self.location = surface.location.coarsened(step)
        self.layers = LAYERS if samples > 1 else LAYERS[:-1]

    def write(self, writer: Writer) -> dict[str, Any]:
        """Returns the figures."""
        height, sigma, filled, _, change = writer.write(self.location.grid, self.layers, self._block)
        return {
            "valid_share": round(height.share, 4),
            "filled_share": round(filled.sum / filled.pixels, 4),
            "mean_change_m": round(change.sum / max(height.valid - filled.sum, 1), 2),
            "mean_sigma_m": round(sigma.mean, 2),
        }

    def preview(self, folder: Path) -> Sheet:
        """From the layers written to `folder`."""
        raster, sheet = self.surface.raster, Sheet(self.location)
        before = self.surface.read(shape=raster.shape_within(SIDE))[0]
        after, sigma = (thumbnail(folder / layer.file) for layer in LAYERS[:2])
        sheet.hillshade(f"{raster.name}, with voids in red", before)
        sheet.hillshade("Refined", after)
        sheet.signed("Change", cv2.resize(after, before.shape[::-1], interpolation=cv2.INTER_NEAREST) - before)
        sheet.ramp("Uncertainty (sigma)", sigma, ramp=MAGMA)
        return sheet

    def _block(self, window: Window) -> list[FloatArray]:
        shape = self.surface.location.grid.shape
        read = self._on_own_grid if self.step == (1, 1) else Resampled(self._on_own_grid, shape, 5, self.step)
        height, raw_sigma, spread, known, change = read(window)
        filled = (known < 0.5) + 0 * height
        return [rounded(height), rounded_up(self.calibration.sigma(raw_sigma)), filled, rounded(spread), change]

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
