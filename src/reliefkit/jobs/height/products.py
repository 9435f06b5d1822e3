"""From the network's answer to what users get: three rasters, their figures and a preview."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.jobs.height.predict import Prediction
from reliefkit.measure.calibration import Calibration
from reliefkit.raster.blocks import map_windows
from reliefkit.raster.classes import COLOURS, Cover
from reliefkit.raster.imagery import Imagery
from reliefkit.raster.resampling import Resampled
from reliefkit.raster.tiling import Window
from reliefkit.raster.writing import BLOCK, PRECISION, SIGMA, Layer
from reliefkit.viewer import preview

LAYERS = (
    Layer("ndsm.tif", ("height above ground",), "m"),
    SIGMA,
    Layer(
        "classes.tif",
        ("land cover",),
        colours=COLOURS,
        tags={f"class_{c.value}": c.name.lower() for c in Cover},
    ),
)

Blocks = Iterator[tuple[Window, list[FloatArray]]]


class Products:
    """The layers on a grid whose pixels are `step` (rows, cols) of the image's."""

    def __init__(
        self, imagery: Imagery, prediction: Prediction, calibration: Calibration, step: tuple[float, float]
    ) -> None:
        self.imagery = imagery
        self.calibration = calibration
        self.step = step
        self.grid = imagery.location.grid.coarsened(step)
        self._channels = prediction.reader(step)
        self._class_counts = np.zeros(len(Cover), np.int64)
        self._height_sum = self._sigma_sum = self._tallest = 0.0

    def __len__(self) -> int:
        return math.prod(math.ceil(side / BLOCK) for side in self.grid.shape)

    def blocks(self, workers: int) -> Blocks:
        for window, layers in map_windows(self._block, Window.whole(self.grid.shape).blocks(BLOCK), workers):
            valid = ~np.isnan(layers[0])
            heights, sigmas, classes = (layer[valid] for layer in layers)
            self._class_counts += np.bincount(classes.astype(np.uint8), minlength=len(Cover))
            self._height_sum += float(heights.sum())
            self._sigma_sum += float(sigmas.sum())
            self._tallest = max(self._tallest, float(heights.max(initial=0)))
            yield window, layers

    def figures(self) -> dict[str, Any]:
        """Over the valid pixels of the blocks made so far."""
        count = max(int(self._class_counts.sum()), 1)
        return {
            "valid_share": round(int(self._class_counts.sum()) / math.prod(self.grid.shape), 4),
            "mean_height_m": round(self._height_sum / count, 2),
            "max_height_m": round(self._tallest, 2),
            "mean_sigma_m": round(self._sigma_sum / count, 2),
            "class_shares": {c.name.lower(): round(int(self._class_counts[c]) / count, 4) for c in list(Cover)[:-1]},
        }

    def draw(self, folder: Path, name: str) -> None:
        """The preview, from the layers written to `folder`."""
        imagery, upright = self.imagery, self.imagery.location.orientation.apply
        aspect = imagery.location.aspect
        ndsm, sigma, classes = (upright(preview.thumbnail(folder / layer.file)) for layer in LAYERS)
        panels = [
            preview.photo_panel(imagery.photo.raster.name, upright(imagery.stretch(imagery.sample)), aspect),
            preview.metres_panel("Height above ground", ndsm, aspect),
            preview.classes_panel("Land cover", classes, aspect),
            preview.metres_panel("Uncertainty (sigma)", sigma, aspect, cv2.COLORMAP_MAGMA),
        ]
        preview.write_preview(folder / name, panels)

    def _block(self, window: Window) -> list[FloatArray]:
        channels, valid = self._channels(window), self._valid(window)
        height = np.round(channels[0] / PRECISION) * PRECISION
        sigma = np.ceil(self.calibration.sigma(channels[1]) / PRECISION) * PRECISION
        classes = channels[2:].argmax(axis=0).astype(np.float32)
        return [np.where(valid, layer, np.nan) for layer in (height, sigma, classes)]

    def _valid(self, window: Window) -> BoolArray:
        def seen(area: Window) -> FloatArray:
            return (~np.isnan(self.imagery.photo.read(area)[:1])).astype(np.float32)

        reader = seen if self.step == (1, 1) else Resampled(seen, self.imagery.location.grid.shape, 1, self.step)
        return np.asarray(reader(window)[0] > 0.5)
