"""Scores and the threshold, from scenes left out of training."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.jobs.landslides.dataset import Tile
from reliefkit.jobs.landslides.features import BANDS
from reliefkit.jobs.landslides.model import LandslideModel
from reliefkit.jobs.landslides.predict import Network, Prediction, View
from reliefkit.measure import metrics
from reliefkit.raster.tiling import Window
from reliefkit.runtime.folder import Model

THRESHOLDS = np.arange(0.2, 0.81, 0.05).round(2).tolist()
FALSE_ALARMS = 0.005  # the most of any clear scene that may be marked


def validate(network: Network, tiles: Sequence[Tile]) -> tuple[float, dict[str, dict[str, float]]]:
    """The threshold with the best F1 among those that keep clear scenes clear, and each kind of input's scores."""
    kinds: dict[str, list[FloatArray]] = defaultdict(list)
    for tile in tiles:
        kind = "clear" if tile.clear else "RGB" if tile.dem is None else "bands and DEM"
        pair = np.stack([predict_tile(network, tile), tile.mask])
        kinds[kind].append(pair[:, ~np.isnan(pair).any(axis=0)])
    pooled = {kind: np.hstack(pairs) for kind, pairs in kinds.items()}
    probability, truth = np.hstack(list(pooled.values()))

    def false_alarms(threshold: float) -> float:
        return max((float(np.mean(found >= threshold)) for found, _ in kinds.get("clear", ())), default=0)

    quiet = [at for at in THRESHOLDS if false_alarms(at) <= FALSE_ALARMS] or THRESHOLDS[-1:]
    threshold = max(quiet, key=lambda at: metrics.mask_scores(probability >= at, truth == 1)["f1"])
    scores = {kind: metrics.mask_scores(found >= threshold, true == 1) for kind, (found, true) in pooled.items()}
    if "clear" in kinds:
        scores["clear"] = {"worst_false_alarm_percent": 100 * false_alarms(threshold)}
    return threshold, scores


def score(model: Model, tiles: Iterable[Tile], device: str) -> dict[str, float]:
    """Pooled over the tiles, at the model's own threshold."""
    loaded, counts = LandslideModel.load(model, device), np.zeros(3, int)
    for tile in tiles:
        found = predict_tile(loaded.network, tile) >= loaded.threshold
        counts += metrics.mask_counts(found & ~np.isnan(tile.mask), tile.mask == 1)
    return metrics.scores_of_counts(*counts.tolist())


def predict_tile(network: Network, tile: Tile) -> FloatArray:
    absent = np.full((len(BANDS) - len(tile.image), *tile.mask.shape), np.nan, np.float32)
    bands, dem = np.concatenate([tile.image, absent]), tile.dem
    view = View(lambda at: at.cut(bands), tile.mask.shape, None if dem is None else lambda at: at.cut(dem)[None])
    with tempfile.TemporaryDirectory() as folder:
        prediction = Prediction(view, Path(folder))
        list(prediction.run(network, workers=1))
        return np.asarray(prediction.read(Window.whole(view.shape))[0])
