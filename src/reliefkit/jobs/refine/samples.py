"""Random crops of pairs, each with a point on the flow's path."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from torch.utils.data import IterableDataset

from reliefkit.arrays import FloatArray
from reliefkit.jobs.refine import damage
from reliefkit.jobs.refine.flow import Frame
from reliefkit.jobs.refine.pairs import Pair
from reliefkit.jobs.refine.patch import Patch, image_channels
from reliefkit.jobs.refine.recipe import Recipe, Stage
from reliefkit.raster.filters import interpolate, square
from reliefkit.raster.orientation import ALL_EIGHT
from reliefkit.raster.tiling import Window
from reliefkit.simulate.fusion import fused_look
from reliefkit.training.batches import Batch, collated, draw_sources, worker_random


class Samples(IterableDataset[Batch]):
    """Endless batches. Each of `sources` is a share of the crops, and the pairs that it is spent on."""

    def __init__(
        self, sources: Sequence[tuple[float, Sequence[Pair]]], recipe: Recipe, stage: Stage, seed: int
    ) -> None:
        self.recipe, self.stage, self.seed = recipe, stage, seed
        self.sources = [pairs for _, pairs in sources]
        self.shares = [share for share, _ in sources]
        self.mix = stage.mix or recipe.mix
        self.with_image = {"backbone": 0, "image": stage.batch}.get(
            stage.trains, math.ceil(self.mix.image * stage.batch)
        )

    def __iter__(self) -> Iterator[Batch]:
        random = worker_random(self.seed)
        while True:
            picks = random.permutation(draw_sources(self.shares, self.stage.batch, random))
            samples = [
                self._sample(self.sources[at], place < self.with_image, random) for place, at in enumerate(picks)
            ]
            yield collated(samples)

    def _sample(self, pairs: Sequence[Pair], with_image: bool, random: np.random.Generator) -> dict[str, FloatArray]:
        mix, side = self.mix, self.stage.crop
        kind = random.random()
        clean, fused = kind < mix.clean, kind > 1 - mix.fused
        pair, matrix, truth, dsm = _find_crop(pairs, side, random, warp=not clean)
        turn, taller = ALL_EIGHT[random.integers(8)], 1.5 ** random.triangular(-1, 0, 1.5)
        truth, dsm = (taller * np.ascontiguousarray(turn.apply(layer)) for layer in (truth, dsm))
        if mix.clean <= kind < mix.clean + mix.bare:
            (truth, dsm), pair = damage.bare_ground(side, random), replace(pair, image=None)
        sample = {}
        if self.stage.sees_dsm:
            if fused:
                dsm = np.where(np.isnan(truth), np.nan, fused_look(interpolate(truth), random))
            dsm = truth if clean else damage.with_errors(dsm, random)
            patch = Patch.on(np.zeros_like(dsm), damage.with_voids(dsm, random).astype(np.float32))
        else:
            patch = Patch.on(np.zeros_like(truth), truth, spread=1)
        if side < self.recipe.window:
            # A crop's spread is a poor guide to a whole window's, so the network must not lean on it.
            frame = Frame(patch.frame.s * random.lognormal(0.3, 0.7), patch.frame.u + random.normal(0, 0.5))
            patch = Patch(patch.trend, frame, patch.known, patch.relief)
        if self.stage.sees_dsm:
            sample["dsm"] = patch.channels()
        if with_image:
            sample["image"] = image_channels(turn.apply(_image(pair, matrix, side, random)))
        at_noise_end = self.stage.sees_dsm and random.random() < mix.noise_end
        t = self.recipe.timing.at(np.array(0 if at_noise_end else random.uniform(0, 0.995)), patch.frame.s)
        # Half of those have no noise either, as in the one-step default.
        noise = random.standard_normal((1, side, side), np.float32) * (not at_noise_end or random.random() < 0.5)
        return sample | {
            "target": interpolate(patch.normalise(truth))[None],
            "scored": (~np.isnan(truth) & (patch.known.any()))[None],
            "frame": np.array(patch.frame),
            "weight": _weight(patch.relief),
            "t": t,
            "noise": noise,
        }


def _find_crop(
    pairs: Sequence[Pair], side: int, random: np.random.Generator, *, warp: bool
) -> tuple[Pair, FloatArray, FloatArray, FloatArray]:
    """A pair, the affine map from a crop to it, and the crop's reference and stereo DSM.

    Crops are drawn in proportion to their RMSE. With a loss of each crop's RMSE, that minimises the pooled squared
    error, and spends little time on flat ground.
    """
    crops, odds = [], []
    for _ in range(20):
        pair = pairs[int(random.integers(len(pairs)))]
        angle, zoom = 0.0, 1.0
        if warp and random.random() < 0.5:
            angle, zoom = random.uniform(0, 90), 1.7 ** random.triangular(-0.3, 0, 0.9)
        zoom = min(zoom, max(1 / pair.pixel_size, 1))
        size = np.array(pair.reference.shape[::-1])
        inset = np.minimum(0.4 * side * zoom, size / 2)
        matrix: FloatArray = cv2.getRotationMatrix2D((side / 2, side / 2), angle, zoom)
        matrix[:, 2] += np.round(random.uniform(inset, size - inset) - side / 2)
        truth = _cut(pair.reference, matrix, side)
        if pair.scored is not None:
            truth[_cut(pair.scored, matrix, side) != 1] = np.nan
        dsm = _cut(pair.stereo, matrix, side)
        error = np.sqrt(np.mean(np.nan_to_num((dsm - truth)[::2, ::2], nan=1).clip(-10, 10) ** 2))
        crops.append((pair, matrix, truth, dsm))
        odds.append(np.isfinite(truth).mean() ** 4 * (0.2 + error) + 1e-9)
        if len(odds) >= 4 and max(odds) > 0.15:
            break
    return crops[random.choice(len(crops), p=np.array(odds) / sum(odds))]


def _weight(relief: FloatArray) -> FloatArray:
    """A tower's gradient is as much larger as it is taller, and would drown the houses'."""
    spans = cv2.morphologyEx(relief, cv2.MORPH_GRADIENT, square(13))
    return np.asarray(1 / max(np.sqrt(np.mean(spans**2)) / 8, 1))


def _image(pair: Pair, matrix: FloatArray, side: int, random: np.random.Generator) -> FloatArray:
    """Often a little off and sometimes far off, so that the network checks an image before it believes it."""
    if pair.image is None:
        return np.full((3, side, side), np.nan, np.float32)
    moved = matrix.copy()
    moved[:, 2] += random.normal(0, random.choice([0, 1, 3, 30], p=[0.4, 0.25, 0.27, 0.08]), 2)
    return damage.of_another_day(np.stack([_cut(band, moved, side, cv2.INTER_LINEAR) for band in pair.image]), random)


def _cut(layer: FloatArray, matrix: FloatArray, side: int, interpolation: int = cv2.INTER_NEAREST) -> FloatArray:
    """Heights are not interpolated, because that would blur walls and smooth noise."""
    corners = matrix @ np.array([(0, 0, 1), (side, 0, 1), (0, side, 1), (side, side, 1)]).T
    (left, top), (right, bottom) = corners.min(axis=1).astype(int), corners.max(axis=1).astype(int)
    near = Window(top, left, bottom, right).grown(2).overlap(Window.whole(layer.shape))
    if not all(near.shape):
        return np.full((side, side), np.nan, np.float32)
    local = matrix - np.array([(0, 0, near.left), (0, 0, near.top)])
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(near.cut(layer).astype(np.float32), local, (side, side), flags=flags, borderValue=math.nan)
