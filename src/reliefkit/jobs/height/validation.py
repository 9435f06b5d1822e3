"""Scores and sigma's calibration, from tiles left out of training."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.jobs.height import labels
from reliefkit.jobs.height.predict import InputRecipe, Network, Prediction, View
from reliefkit.jobs.height.tiles import Tile
from reliefkit.measure import metrics
from reliefkit.measure.calibration import Calibration, calibrate
from reliefkit.raster.classes import Cover
from reliefkit.raster.radiometry import Stretch
from reliefkit.raster.tiling import Window

_SCORED = {
    "ground": labels.bits(Cover.GROUND),
    "vegetation": labels.bits(Cover.LOW_VEGETATION, Cover.TREE),
    "building": labels.bits(Cover.BUILDING),
    "water": labels.bits(Cover.WATER),
    "road": labels.bits(Cover.ROAD),
}


@dataclass(frozen=True)
class Validation:
    calibration: Calibration
    scores: dict[str, dict[str, float]]
    """For each tile with heights its errors, and under "cover" each class's IoU on the other tiles."""

    def __str__(self) -> str:
        return metrics.summary(self.scores)


def validate(network: Network, recipe: InputRecipe, tiles: Sequence[Tile], workers: int = 1) -> Validation:
    scores, errors, found, allowed = {}, {}, [], []
    for tile in tiles:
        channels = predict_tile(network, recipe, tile, workers)
        valid = ~np.isnan(tile.image[0])
        if (known := valid & np.isfinite(tile.height)).any():
            height, truth = channels[0][known], tile.height[known]
            scores[tile.name] = metrics.height_errors(height, truth)
            errors[tile.name] = height - truth, channels[1][known]
        else:
            found.append((1 << channels[2:].argmax(axis=0))[valid].astype(np.uint8))
            allowed.append(tile.allowed[valid])
    calibration = calibrate(list(errors.values())) if errors else Calibration()
    for name, (error, spread) in errors.items():
        scores[name]["coverage"] = metrics.coverage(error, calibration.sigma(spread))
    if found:
        scores["cover"] = _cover_scores(np.concatenate(found), np.concatenate(allowed))
    return Validation(calibration, scores)


def predict_tile(network: Network, recipe: InputRecipe, tile: Tile, workers: int = 1) -> FloatArray:
    image = tile.image.astype(np.float32)
    view = View(lambda window: window.cut(image), tile.height.shape, tile.pixel_size, Stretch.fit(image))
    with tempfile.TemporaryDirectory() as folder:
        prediction = Prediction(view, recipe, Path(folder))
        list(prediction.run(network, workers=workers))
        return prediction.reader()(Window.whole(view.shape))


def _cover_scores(found: FloatArray, allowed: FloatArray) -> dict[str, float]:
    """Each class is scored where the label settles whether a pixel is of it."""
    scores = {}
    for name, members in _SCORED.items():
        true = (allowed > 0) & (allowed | members == members)
        settled = true | ((allowed > 0) & (allowed & (members | labels.ROUGH) == 0))
        if true.any():
            scores[name] = metrics.mask_scores(found[settled] & members > 0, true[settled])["iou"]
    return scores
