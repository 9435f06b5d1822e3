"""A recipe's sources as tiles."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from zlib import crc32

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.jobs.landslides.recipe import Recipe, Source
from reliefkit.raster.tiling import Window
from reliefkit.simulate import slides
from reliefkit.training.sites import Site, packed_sites

GENERATED_SIDE = 128


@dataclass(frozen=True)
class Tile:
    """Layers on 10 m pixels, with NaN for whatever is missing or unknown."""

    name: str
    image: FloatArray
    """`BANDS`, or the first few of them."""
    mask: FloatArray
    dem: FloatArray | None = None
    wants_slides: bool = False
    held_out: bool = False
    clear: bool = False
    """Chosen for having no slides, so that it measures false alarms."""

    def cut(self, window: Window) -> Tile:
        dem = None if self.dem is None else window.cut(self.dem)
        return replace(self, image=window.cut(self.image), mask=window.cut(self.mask), dem=dem)


def tile_of(site: Site) -> Tile:
    """A site with no mask is taken to have no slides."""
    mask = site.layers.get("mask", np.zeros(site.shape)).astype(np.float32)
    return Tile(
        site.name,
        site.layers["image"],
        mask,
        site.layers.get("dem"),
        held_out=site.side != "train",
        clear="mask" not in site.layers or "clear" in site.layers,
    )


def load(source: Source, data: Path, recipe: Recipe) -> Iterator[Tile]:
    sites = packed_sites(data, source.wanted)
    if source.terrain:
        dems = [site.layers["dem"] for site in sites]
        seeds = (crc32(f"{recipe.seed} {source.terrain} {index}".encode()) for index in range(source.generated))
        return (_generated(dems[index % len(dems)], seed) for index, seed in enumerate(seeds))
    tiles = (_enlarged(tile, source.zoom) if source.zoom > 1 else tile for tile in map(tile_of, sites))
    return map(_wanting_slides, tiles) if source.labels == "none" else tiles


def _enlarged(clear: Tile, zoom: float) -> Tile:
    image = np.stack([cv2.resize(band, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC) for band in clear.image])
    return replace(clear, image=image, mask=np.zeros_like(image[0]), dem=None)


def _wanting_slides(tile: Tile) -> Tile:
    image = tile.image
    if tile.dem is None or len(image) < 4:
        raise InputError(f"Slides can be generated on {tile.name} only with B08 and a DEM. Add {tile.name}_dem.tif.")
    # Bare ground may be a real slide. Only what is plainly green is known not to be.
    greenness = (image[3] - image[0]) / (image[3] + image[0])
    bare = (greenness < 0.5) | (image[0] > 1.5 * np.nanmedian(image[0]))
    unknown = cv2.dilate(bare.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    return replace(tile, mask=np.where(unknown, np.nan, 0).astype(np.float32), wants_slides=True)


def _generated(dem: FloatArray, seed: int) -> Tile:
    random = np.random.default_rng(seed)
    corners = random.integers(np.maximum(np.array(dem.shape) - GENERATED_SIDE, 0) + 1, size=(8, 2)).tolist()
    crops = (Window(top, left, top + GENERATED_SIDE, left + GENERATED_SIDE).cut(dem) for top, left in corners)
    crop = min(crops, key=lambda heights: np.isnan(heights).sum())
    # Lowered, mountains also give gentle ground, where nothing slides.
    scene = slides.generate(seed, dem=crop * np.float32(random.uniform(0.3, 1)))
    return Tile(f"synthetic_{seed}", scene.after, scene.mask.astype(np.float32), scene.dem)
