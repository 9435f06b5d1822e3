"""Random crops of tiles, with inputs dropped at random, so that one model serves whatever users have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import cv2
import numpy as np
from torch.utils.data import IterableDataset

from reliefkit.arrays import FloatArray
from reliefkit.jobs.landslides import features
from reliefkit.jobs.landslides.dataset import Tile
from reliefkit.jobs.landslides.features import BANDS, PIXEL_SIZE
from reliefkit.jobs.landslides.recipe import Recipe, Stage
from reliefkit.measure.slope import gradient, slope_degrees
from reliefkit.raster.orientation import ALL_EIGHT
from reliefkit.raster.resampling import padded
from reliefkit.raster.tiling import Window
from reliefkit.simulate import slides
from reliefkit.simulate.stereo import noise
from reliefkit.training.batches import Batch, collated, draw_sources, worker_random

CONTEXT = 128  # pixels on which a crop's contrast is measured
LEVEL, STEEP = 10.0, 15.0  # degrees. Nothing slides below the first, and a scar above the second is believable.
_HAZE = np.array([0.45, 0.55, 0.7, 0.05, 0.02, 0.02], np.float32)  # of a dark pixel, at the top of the atmosphere


class Samples(IterableDataset[Batch]):
    """Endless batches. Each of `sources` is a share of the crops, and the tiles that it is spent on."""

    def __init__(
        self, sources: Sequence[tuple[float, Sequence[Tile]]], recipe: Recipe, stage: Stage, seed: int
    ) -> None:
        self.recipe, self.stage, self.seed = recipe, stage, seed
        self.side = max(stage.crop, CONTEXT)
        self.shares = [share for share, _ in sources]
        self.sources = [tiles for _, tiles in sources]
        self.odds = [np.array([_interest(tile) for tile in tiles]) for tiles in self.sources]
        self.with_dem = [tile for tiles in self.sources for tile in tiles if tile.dem is not None]
        self.infrared = _infrared_from_colour([tile for tiles in self.sources for tile in tiles])

    def __iter__(self) -> Iterator[Batch]:
        random = worker_random(self.seed)
        while True:
            picks = draw_sources(self.shares, self.stage.batch, random)
            chosen = ((at, random.choice(len(self.odds[at]), p=self.odds[at] / self.odds[at].sum())) for at in picks)
            yield collated([self._sample(self.sources[at][index], random) for at, index in chosen])

    def _sample(self, tile: Tile, random: np.random.Generator) -> dict[str, FloatArray]:
        layers = _cut(tile, self.side, random)
        image, mask, dem = layers[:-2], layers[-2], layers[-1]
        if tile.wants_slides:
            mask[slides.add_slides(image, dem, random)] = 1
        if tile.dem is None and self.with_dem and random.random() < self.recipe.borrowed_dem:
            dem = self._borrow_dem(mask, random)
        elif random.random() < 0.25:
            dem[:] = np.nan
        if random.random() < self.recipe.farmland:
            mask[slides.add_farmland(image, random, keep=mask != 0)] = 0
        if random.random() < self.recipe.look_alikes:
            mask[slides.add_look_alikes(image, random, keep=mask != 0)] = 0
        mask[np.isnan(image[0])] = np.nan
        bands = np.full((len(BANDS), *mask.shape), np.nan, np.float32)
        # Real infrared must come as often with slides as without, or the network would go by that.
        odds = (0.4, 0.15, 0.45) if (mask == 1).any() else (0.65, 0.1, 0.25)
        count = min(len(image), int(random.choice([3, 4, len(BANDS)], p=odds)))
        bands[:count] = _of_another_day(image[:count], random)
        optical = features.optical(bands)
        if self.infrared is not None and random.random() < self.recipe.guessed_bands:
            self._guess_bands(optical, count, self.infrared, random)
        crop = _somewhere_bright(optical[0], self.stage.crop, random)
        sample = {"optical": optical, "terrain": features.terrain(dem), "mask": mask[None]}
        return {name: crop.cut(values) for name, values in sample.items()}

    def _guess_bands(self, optical: FloatArray, count: int, fit: FloatArray, random: np.random.Generator) -> None:
        """Nearly all the real slides are in colour alone, so to have infrared would itself say that there are none."""
        shared = noise(optical[0], 2, random) + noise(optical[0], 8, random)
        detail = optical[:2].mean(axis=0) - cv2.GaussianBlur(optical[:2].mean(axis=0), (0, 0), 0.8)
        for band in range(count, random.choice([4, len(BANDS)], p=[0.25, 0.75])):
            *weights, spread = fit[band - 3] * random.lognormal(0, 0.1)
            guess = np.tensordot(weights, optical[:3], 1) + spread * (shared + noise(shared, 3, random)) / 2
            optical[band] = (cv2.GaussianBlur(guess, (0, 0), 0.8) + detail) * (optical[0] != 0)

    def _borrow_dem(self, mask: FloatArray, random: np.random.Generator) -> FloatArray:
        """Few real slides have a DEM. On a borrowed one they stay slides where it is steep, and not where level."""
        dem = _cut(self.with_dem[random.integers(len(self.with_dem))], self.side, random)[-1]
        dem *= random.uniform(0, 0.45) if random.random() < 0.35 else random.uniform(0.6, 1.2)
        slope = cv2.blur(np.nan_to_num(slope_degrees(*gradient(dem, (PIXEL_SIZE, PIXEL_SIZE))), nan=90), (13, 13))
        mask[(mask == 1) & (slope < LEVEL)] = 0
        mask[(mask == 1) & (slope < STEEP)] = np.nan
        return np.asarray(dem)


def _infrared_from_colour(tiles: Sequence[Tile]) -> FloatArray | None:
    """For each infrared channel, the weights of the three colours that best predict it, and the spread that is left."""
    if not (whole := [tile for tile in tiles if len(tile.image) == len(BANDS)][:40]):
        return None
    pixels = np.hstack([features.optical(tile.image)[:, ::3, ::3].reshape(len(BANDS), -1) for tile in whole]).T
    weights = np.linalg.lstsq(pixels[:, :3], pixels[:, 3:])[0]
    return np.vstack([weights, (pixels[:, 3:] - pixels[:, :3] @ weights).std(axis=0)]).T


def _interest(tile: Tile) -> float:
    """Slides are rare, and most of their pixels are in a few tiles."""
    labelled = tile.mask.size if tile.wants_slides else np.isfinite(tile.mask).sum()
    return float(labelled * np.sqrt(0.005 + np.sum(tile.mask == 1) / labelled))


def _cut(tile: Tile, side: int, random: np.random.Generator) -> FloatArray:
    """The bands, the mask and the DEM of a random square, turned at random."""
    corners = random.integers(np.maximum(np.array(tile.mask.shape) - side, 0) + 1, size=(8, 2)).tolist()
    squares = [Window(top, left, top + side, left + side) for top, left in corners]
    # A user's inventory may cover a small part of a large scene.
    masks = (square.cut(tile.mask)[::2, ::2] for square in squares)
    odds = np.array([np.isfinite(mask).mean() * (0.005 + np.mean(mask == 1)) ** 0.5 + 1e-6 for mask in masks])
    square = squares[random.choice(len(squares), p=odds / odds.sum())]

    def read(window: Window) -> FloatArray:
        part = tile.cut(window)
        return np.stack([*part.image, part.mask, np.full_like(part.mask, np.nan) if part.dem is None else part.dem])

    layers = padded(read, tile.mask.shape, len(tile.image) + 2)(square)
    if random.random() < 0.3:
        matrix = cv2.getRotationMatrix2D((side / 2, side / 2), random.uniform(-45, 45), random.uniform(0.85, 1.35))
        kinds = [cv2.INTER_CUBIC] * len(tile.image) + [cv2.INTER_NEAREST, cv2.INTER_LINEAR]
        warp = partial(cv2.warpAffine, M=matrix, dsize=(side, side), borderMode=cv2.BORDER_REFLECT)
        layers = np.stack([warp(layer, flags=kind) for layer, kind in zip(layers, kinds, strict=True)])
    return np.ascontiguousarray(ALL_EIGHT[random.integers(8)].apply(layers))


def _of_another_day(image: FloatArray, random: np.random.Generator) -> FloatArray:
    """With more haze, or with less, as after atmospheric correction, and as a softer, noisier or compressed picture."""
    if random.random() < 0.5:
        dark = np.sort(image[:, ::8, ::8].reshape(len(image), -1))[:, 4] * _HAZE[: len(image)]
        image = image + (random.uniform(-1.2, 0.5) * random.lognormal(0, 0.1, len(image)) * dark)[:, None, None]
    if random.random() < 0.1:
        image = np.maximum(image, 0) ** random.uniform(0.55, 1.1)
    optics = random.random()
    if optics < 0.3:
        sharpening = random.uniform(-0.8, 0.6)
        image = np.stack([band + sharpening * (band - cv2.GaussianBlur(band, (3, 3), 0.8)) for band in image])
    elif optics < 0.42 and len(image) == 3 and not np.isnan(image).any():
        picture = (255 * np.clip(image[::-1] / image.max(), 0, 1)).astype(np.uint8).transpose(1, 2, 0)
        saved = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(80, 98))])[1]
        image = np.asarray(cv2.imdecode(saved, cv2.IMREAD_COLOR), np.float32).transpose(2, 0, 1)[::-1]
    if random.random() < 0.4:
        image = image * (1 + random.uniform(0, 0.025) * random.standard_normal(image.shape, np.float32))
    return image


def _somewhere_bright(contrast: FloatArray, side: int, random: np.random.Generator) -> Window:
    """Slides and their look-alikes are both bright, and the forest between them teaches little."""
    odds = np.clip(contrast[::4, ::4].ravel().astype(float), 0, 2) ** 2 + 0.01
    row, col = np.divmod(random.choice(odds.size, p=odds / odds.sum()), len(contrast) // 4)
    corner = 4 * np.array([row, col]) - random.integers(side // 8, side - side // 8, 2)
    top, left = corner.clip(0, len(contrast) - side).tolist()
    return Window(top, left, top + side, left + side)
