"""Scores and sigma's calibration, from ground left out of training."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.jobs.refine.model import RefineModel
from reliefkit.jobs.refine.pairs import Pair
from reliefkit.jobs.refine.predict import InputRecipe, Prediction, View
from reliefkit.jobs.refine.sampling import Mode, Network
from reliefkit.measure import metrics
from reliefkit.measure.calibration import Calibration
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.tiling import Window
from reliefkit.runtime.folder import Model

CONTEXT = 32  # pixels shown around the ground that is scored


@dataclass(frozen=True)
class Outcome:
    """Over the scored pixels of some pairs. `before` is NaN in the stereo DSM's voids."""

    before: FloatArray
    after: FloatArray
    raw_sigma: FloatArray
    sharpness: float

    def scores(self, calibration: Calibration) -> dict[str, float]:
        matched = ~np.isnan(self.before)
        scores: dict[str, float] = {}
        for name, error in (("_before", self.before[matched]), ("", self.after[matched])):
            scores |= {f"rmse{name}": float(np.sqrt(np.mean(error**2))), f"mae{name}": float(abs(error).mean())}
        if not matched.all():
            scores["rmse_in_voids"] = float(np.sqrt(np.mean(self.after[~matched] ** 2)))
        coverage = metrics.coverage(self.after, calibration.sigma(self.raw_sigma))
        return scores | {"sharpness": self.sharpness, "coverage": coverage}


def try_on(
    pairs: Sequence[Pair], network: Network, recipe: InputRecipe, mode: Mode, *, image: bool = False, workers: int = 1
) -> Outcome:
    columns, sharpness = [], []
    for pair in (part for whole in pairs for part in _scored_parts(whole)):
        truth, (height, raw_sigma, *_) = pair.truth(), predict_pair(pair, network, recipe, mode, image, workers)
        columns.append(np.stack([pair.stereo - truth, height - truth, raw_sigma])[:, np.isfinite(height - truth)])
        sharpness.append(metrics.sharpness(height, truth))
    before, after, raw_sigma = np.concatenate(columns, axis=1)
    return Outcome(before, after, raw_sigma, float(np.mean(sharpness)))


def score(model: Model, pairs: Iterable[Pair], device: str) -> dict[str, float]:
    """Pooled over the pairs, with their images, where the stereo DSM has a height. `_before` is its own error."""
    loaded, before, after = RefineModel.load(model, device), metrics.Errors(), metrics.Errors()
    for pair in pairs:
        outcome = try_on([pair], loaded.network, loaded.recipe, Mode(), image=True, workers=usable_cores())
        before.add(outcome.before)
        after.add(outcome.after + 0 * outcome.before, loaded.calibration.sigma(outcome.raw_sigma))
    return after.figures() | {f"{name}_before": value for name, value in list(before.figures().items())[:2]}


def predict_pair(
    pair: Pair, network: Network, recipe: InputRecipe, mode: Mode, image: bool, workers: int
) -> FloatArray:
    dsm, picture = pair.stereo[None], pair.image
    read_image = (lambda window: window.cut(picture)) if image and picture is not None else None
    view = View(lambda window: window.cut(dsm), pair.stereo.shape, pair.pixel_size, read_image)
    with tempfile.TemporaryDirectory() as folder:
        prediction = Prediction(view, recipe, Path(folder))
        list(prediction.run(network, mode, workers=workers))
        return prediction.read(Window.whole(view.shape))


def _scored_parts(pair: Pair) -> Iterator[Pair]:
    """Only the ground around what is scored is worth refining."""
    if pair.scored is None:
        yield pair
        return
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(pair.scored.astype(np.uint8), connectivity=4)
    for label, (left, top, cols, rows, _) in enumerate(boxes.tolist()[1:], 1):
        window = Window(top, left, top + rows, left + cols).grown(CONTEXT).overlap(Window.whole(labels.shape))
        yield replace(pair.cut(window), scored=window.cut(labels) == label)
