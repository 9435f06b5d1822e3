"""From the network's answer to what users get: three rasters, their figures and a preview."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from reliefkit.arrays import Array, BoolArray, FloatArray
from reliefkit.jobs.height.predict import Prediction
from reliefkit.measure.anchor import Anchor
from reliefkit.measure.calibration import Calibration
from reliefkit.raster.classes import Cover
from reliefkit.raster.imagery import Imagery
from reliefkit.raster.resampling import Resampled
from reliefkit.raster.tiling import Window
from reliefkit.raster.writing import CLASSES, DSM, DTM, NDSM, SIGMA, Writer, rounded, rounded_up
from reliefkit.viewer.preview import Sheet, thumbnail
from reliefkit.viewer.ramps import MAGMA

LAYERS = (NDSM, SIGMA, CLASSES)
ABSOLUTE = (DTM, DSM)
_COVERS = list(Cover)[:-1]


class Products:
    """The layers on a grid whose pixels are `step` (rows, cols) of the image's."""

    def __init__(
        self, imagery: Imagery, prediction: Prediction, calibration: Calibration, step: tuple[float, float]
    ) -> None:
        self.imagery = imagery
        self.calibration = calibration
        self.step = step
        self.location = imagery.location.coarsened(step)
        self._channels = prediction.reader(step)
        self.anchor: Anchor | None = None

    def ndsm(self, window: Window) -> FloatArray:
        return np.where(self._valid(window), self._channels(window)[:1], np.nan)

    def sigma(self, window: Window) -> FloatArray:
        return self.calibration.sigma(self._channels(window)[1:2])

    def write(self, writer: Writer) -> dict[str, Any]:
        """Returns the figures."""
        layers = (*LAYERS, *ABSOLUTE) if self.anchor else LAYERS
        totals = writer.write(self.location.grid, layers, self._block)
        (height, sigma), covers = totals[:2], totals[len(layers) :]
        shares = (round(cover.sum / max(height.valid, 1), 4) for cover in covers)
        return {
            "valid_share": round(height.share, 4),
            "mean_height_m": round(height.mean, 2),
            "max_height_m": round(max(height.highest, 0), 2),
            "mean_sigma_m": round(sigma.mean, 2),
            "class_shares": {cover.name.lower(): share for cover, share in zip(_COVERS, shares, strict=True)},
        }

    def preview(self, folder: Path) -> Sheet:
        """From the layers written to `folder`."""
        imagery, sheet = self.imagery, Sheet(self.location)
        ndsm, sigma, classes = (thumbnail(folder / layer.file) for layer in LAYERS)
        sheet.photo(imagery.photo.raster.name, imagery.stretch(imagery.sample))
        sheet.ramp("Height above ground", ndsm)
        sheet.classes("Land cover", classes)
        sheet.ramp("Uncertainty (sigma)", sigma, ramp=MAGMA)
        if self.anchor:
            sheet.hillshade("Ground", thumbnail(folder / DTM.file))
            sheet.hillshade("Surface", thumbnail(folder / DSM.file))
        return sheet

    def _block(self, window: Window) -> list[FloatArray]:
        channels, valid = self._channels(window), self._valid(window)
        classes = _likeliest(channels[2:])
        ndsm = rounded(channels[0] * (self.anchor.scale if self.anchor else 1))
        layers = [ndsm, rounded_up(self.calibration.sigma(channels[1])), classes.astype(np.float32)]
        if self.anchor:
            layers += [dtm := rounded(self.anchor.ground(window)[0]), dtm + ndsm]
        counts = np.array([np.count_nonzero((classes == cover.value) & valid) for cover in _COVERS])
        return [*(layers if valid.all() else (np.where(valid, layer, np.nan) for layer in layers)), *counts[:, None]]

    def _valid(self, window: Window) -> BoolArray:
        def seen(area: Window) -> FloatArray:
            return (~np.isnan(self.imagery.photo.read(area)[:1])).astype(np.float32)

        reader = seen if self.step == (1, 1) else Resampled(seen, self.imagery.location.grid.shape, 1, self.step)
        return np.asarray(reader(window)[0] > 0.5)


def _likeliest(probabilities: FloatArray) -> Array:
    """As `argmax` over the first axis, which is five times slower."""
    countdown = np.arange(len(probabilities), 0, -1, dtype=np.uint8)[:, None, None]
    return np.asarray(len(probabilities) - ((probabilities == probabilities.max(axis=0)) * countdown).max(axis=0))
