"""Random crops of tiles, varied as much as users' images are."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from torch.utils.data import IterableDataset

from reliefkit.arrays import Array, FloatArray
from reliefkit.jobs.height import labels
from reliefkit.jobs.height.tiles import Tile
from reliefkit.raster.classes import Cover
from reliefkit.raster.radiometry import Stretch, fill_holes
from reliefkit.training.batches import Batch, draw_sources, tensor_of, worker_random

CELL = 16  # pixels between the places where a crop may be centred
ZOOM = 1.25


class Cropper:
    def __init__(self, tile: Tile, size: int) -> None:
        self.tile = tile
        self.size = size
        pixels = tile.image[:, ::3, ::3].astype(np.float32)
        self.stretches = [Stretch.fit(pixels, balance=balance) for balance in (0.5, 0.5, 0, 1)]
        self.interest = _interest(tile, size)

    def crop(self, random: np.random.Generator, untouched: bool) -> tuple[FloatArray, FloatArray, Array]:
        if untouched:
            image, height, allowed = self._cut(random, 1, upright=True)
            return fill_holes(self.stretches[0](image)), height[None], allowed[None]
        zoom = ZOOM ** random.triangular(-1, 0, 1)
        image, height, allowed = self._cut(random, zoom, upright=False)
        # A small file is stretched by its own few pixels.
        stretch = Stretch.fit(image[:, ::3, ::3]) if random.random() < 0.2 else None
        image = fill_holes((stretch or self.stretches[random.integers(4)])(image))
        # Heights grow with the zoom, so that they still fit their shadows.
        return _vary(image, random), zoom * height[None], allowed[None]

    def _cut(self, random: np.random.Generator, zoom: float, upright: bool) -> tuple[FloatArray, FloatArray, Array]:
        tile, size = self.tile, self.size
        while True:
            cell = np.unravel_index(
                random.choice(self.interest.size, p=self.interest.ravel() / self.interest.sum()),
                self.interest.shape,
            )
            centre = np.minimum((np.array(cell) + random.random(2)) * CELL, np.array(tile.height.shape) - 1)
            inset = np.minimum(0.45 * size / zoom, np.array(tile.height.shape) / 2)
            centre = np.clip(centre, inset, tile.height.shape - inset).astype(int)
            # Most users' images are north-up, where shadows fall only some ways.
            turn = 0 if upright else random.random()
            angle = 0 if turn < 0.25 else 90 * random.integers(4) if turn < 0.55 else random.uniform(0, 360)
            reach = math.ceil(0.71 * size / zoom) + 3
            near = tuple(slice(max(at - reach, 0), at + reach) for at in centre)
            y, x = (float(at - part.start) for at, part in zip(centre, near, strict=True))
            matrix: FloatArray = cv2.getRotationMatrix2D((x, y), float(angle), zoom)
            matrix[:, 2] += size / 2 - x, size / 2 - y
            if not upright and random.random() < 0.5:
                matrix[0] = (0, 0, size - 1) - matrix[0]
            image = np.stack([_warp(band[near], matrix, size, cv2.INTER_CUBIC) for band in tile.image])
            missing = np.isnan(image).any(axis=0)
            if not missing[::3, ::3].all():
                break
        image[:, missing] = np.nan
        height = np.where(missing, np.nan, _warp(tile.height[near], matrix, size, cv2.INTER_LINEAR))
        allowed = cv2.warpAffine(tile.allowed[near], matrix, (size, size), flags=cv2.INTER_NEAREST)
        return image, height, allowed * ~missing


class Samples(IterableDataset[Batch]):
    """Endless batches. Each of `sources` is a share of the crops, and the tiles that it is spent on."""

    def __init__(
        self, sources: Sequence[tuple[float, Sequence[Tile]]], size: int, batch: int, seed: int, untouched: float = 0
    ) -> None:
        self.untouched = untouched
        self.batch = batch
        self.seed = seed
        self.sources = [[Cropper(tile, size) for tile in tiles] for _, tiles in sources]
        self.shares = [share for share, _ in sources]

    def __iter__(self) -> Iterator[Batch]:
        random = worker_random(self.seed)
        odds = [np.array([cropper.interest.sum() for cropper in source]) ** 0.7 for source in self.sources]
        while True:
            picks = draw_sources(self.shares, self.batch, random)
            croppers = [self.sources[at][random.choice(len(odds[at]), p=odds[at] / odds[at].sum())] for at in picks]
            crops = (cropper.crop(random, random.random() < self.untouched) for cropper in croppers)
            image, height, allowed = map(np.stack, zip(*crops, strict=True))
            yield {
                "image": tensor_of(image.astype(np.float32)),
                "height": torch.from_numpy(height.astype(np.float32)),
                "allowed": torch.from_numpy(allowed),
            }


def _interest(tile: Tile, size: int) -> FloatArray:
    """How much each cell has to teach: more where it is labelled, and more again near buildings and roads."""
    cells = [math.ceil(side / CELL) for side in tile.height.shape[::-1]]

    def share(mask: Array) -> FloatArray:
        return cv2.resize(mask.astype(np.float32), cells, interpolation=cv2.INTER_AREA)

    labelled = share(((tile.allowed > 0) | np.isfinite(tile.height)) & np.isfinite(tile.image[0]))
    built = share(np.isin(tile.allowed & labels.ANY, [labels.bits(Cover.BUILDING), labels.bits(Cover.ROAD)]))
    around = (max(size // CELL // 2, 1),) * 2
    nearby = np.minimum(abs(cv2.blur(built, around)), 0.15)
    return np.asarray(labelled * cv2.blur(labelled, around) ** 2 * (0.03 + nearby), np.float64)


def _warp(band: FloatArray, matrix: FloatArray, size: int, interpolation: int) -> FloatArray:
    return cv2.warpAffine(band.astype(np.float32), matrix, (size, size), flags=interpolation, borderValue=math.nan)


def _vary(image: FloatArray, random: np.random.Generator) -> FloatArray:
    """Another sensor, on another day."""
    pixels: FloatArray = np.ascontiguousarray(image.transpose(1, 2, 0), np.float32)
    size = pixels.shape[1::-1]
    optics = random.random()
    if optics < 0.3:
        shrink = 1 / random.uniform(1.2, 3.4 if optics < 0.1 else 2)
        pixels = cv2.resize(cv2.resize(pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA), size)
    elif optics < 0.55:
        pixels = pixels + random.uniform(0.3, 1.5) * (pixels - cv2.GaussianBlur(pixels, (0, 0), 1))
    panchromatic = random.random() < 0.1
    grey = (pixels @ random.dirichlet((6, 10, 3)).astype(np.float32))[..., None]
    pixels = grey + (0 if panchromatic else random.uniform(0.6, 1.4)) * (pixels - grey)
    gains = random.lognormal(0, 0.1) * (1 if panchromatic else random.lognormal(0, 0.035, 3))
    pixels = gains * np.maximum(pixels, 0) ** random.lognormal(0, 0.2) + random.normal(0, 0.025)
    if random.random() < 0.3:
        pixels = pixels + random.uniform(0, 0.025) * random.standard_normal(grey.shape, np.float32)
    return np.asarray(pixels.clip(0, 1).transpose(2, 0, 1))
