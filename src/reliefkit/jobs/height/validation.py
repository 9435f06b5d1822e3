"""Scores and sigma's calibration, from tiles left out of training."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.jobs.height import labels
from reliefkit.jobs.height.model import HeightModel
from reliefkit.jobs.height.predict import InputRecipe, Network, Prediction, View
from reliefkit.jobs.height.tiles import Tile
from reliefkit.measure import metrics
from reliefkit.measure.calibration import Calibration, calibrate
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.classes import Cover
from reliefkit.raster.radiometry import Stretch
from reliefkit.raster.tiling import Window
from reliefkit.runtime.folder import Model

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


def validate(network: Network, recipe: InputRecipe, tiles: Sequence[Tile], workers: int = 1) -> Validation:
    sites, found, allowed = defaultdict(list), [], []
    for tile in tiles:
        channels = predict_tile(network, recipe, tile, workers)
        valid = ~np.isnan(tile.image[0])
        if (known := valid & np.isfinite(tile.height)).any():
            sites[tile.name].append(np.vstack([channels[:2, known], tile.height[known]]))
        else:
            found.append((1 << channels[2:].argmax(axis=0))[valid].astype(np.uint8))
            allowed.append(tile.allowed[valid])
    scores, errors = {}, {}
    for name, parts in sites.items():
        height, spread, truth = np.hstack(parts)
        scores[name], errors[name] = metrics.height_errors(height, truth), (height - truth, spread)
    calibration = calibrate(list(errors.values())) if errors else Calibration()
    for name, (error, spread) in errors.items():
        scores[name]["coverage"] = metrics.coverage(error, calibration.sigma(spread))
    if found:
        counts = _cover_counts(np.concatenate(found), np.concatenate(allowed))
        scores["cover"] = {name: metrics.scores_of_counts(*row)["iou"] for name, row in counts.items() if row[2]}
    return Validation(calibration, scores)


def score(model: Model, tiles: Iterable[Tile], device: str) -> dict[str, float]:
    """Pooled over the tiles, which are read one at a time. The mean IoU is over those with classes of their own."""
    loaded, errors = HeightModel.load(model, device), metrics.Errors()
    counts = np.zeros((len(_SCORED), 3), int)
    for tile in tiles:
        channels = predict_tile(loaded.network, loaded.recipe, tile, usable_cores())
        errors.add(channels[0] - tile.height + 0 * tile.image[0], loaded.calibration.sigma(channels[1]))
        if tile.has_classes:
            found = (1 << channels[2:].argmax(axis=0)).astype(np.uint8)
            counts += list(_cover_counts(found, tile.allowed).values())
    overlaps = [metrics.scores_of_counts(*row)["iou"] for row in counts.tolist() if row[2]]
    return errors.figures() | ({"mean_iou": float(np.mean(overlaps))} if overlaps else {})


def predict_tile(
    network: Network, recipe: InputRecipe, tile: Tile, workers: int = 1, *, average_flips: bool = False
) -> FloatArray:
    image = tile.image.astype(np.float32)
    view = View(lambda window: window.cut(image), tile.height.shape, tile.pixel_size, Stretch.fit(image))
    with tempfile.TemporaryDirectory() as folder:
        prediction = Prediction(view, recipe, Path(folder))
        list(prediction.run(network, workers=workers, average_flips=average_flips))
        return prediction.reader()(Window.whole(view.shape))


def _cover_counts(found: FloatArray, allowed: FloatArray) -> dict[str, tuple[int, int, int]]:
    """Each class is scored where the label settles whether a pixel is of it."""
    counts = {}
    for name, members in _SCORED.items():
        true = (allowed > 0) & (allowed | members == members)
        settled = true | ((allowed > 0) & (allowed & (members | labels.ROUGH) == 0))
        counts[name] = metrics.mask_counts(found[settled] & members > 0, true[settled])
    return counts
