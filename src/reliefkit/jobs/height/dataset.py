"""A recipe's sources as tiles."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from zlib import crc32

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.jobs.height import labels, synthetic
from reliefkit.jobs.height.model import HeightModel
from reliefkit.jobs.height.recipe import Recipe, Source
from reliefkit.jobs.height.tiles import Tile
from reliefkit.jobs.height.validation import predict_tile
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.classes import Cover
from reliefkit.runtime.folder import find_model
from reliefkit.training.sites import Site, packed_sites


def tile_of(site: Site) -> Tile:
    image = site.layers["image"]
    height = site.layers.get("height", np.full(site.shape, np.nan, np.float32))
    if "classes" in site.layers:
        allowed = labels.from_ids(site.layers["classes"], site.name)
    else:
        allowed = labels.from_heights(image.astype(np.float32), height, site.pixel_size[0])
    return Tile(site.name, site.pixel_size, image, height, allowed, site.side != "train", "classes" in site.layers)


def real_tiles(source: Source, data: Path) -> Iterator[Tile]:
    """A source's tiles, each at its own pixel size."""
    for tile in map(tile_of, packed_sites(data, source.wanted) if source.wanted else ()):
        rough = (tile.allowed == labels.bits(Cover.BUILDING)) & source.rough_outlines
        yield replace(tile, allowed=np.where(rough, tile.allowed | labels.ROUGH, tile.allowed))


def generated_tiles(source: Source, recipe: Recipe) -> Iterator[Tile]:
    if not source.generated:
        return
    for index in range(source.scenes):
        seed = crc32(f"{recipe.seed} {source.generated} {index}".encode())
        yield synthetic.generated(source.generated, seed).at(recipe.pixel_size)


def for_training(tile: Tile, source: Source, recipe: Recipe) -> list[Tile]:
    """At the model's pixel size. A relit copy keeps its name, and so is held out with it."""
    tile = taught(tile, _estimates(recipe.teacher, tile)) if recipe.teacher else tile
    tile = tile.at(recipe.pixel_size)
    return [synthetic.relit(tile, crc32(f"{tile.name} {copy}".encode())) for copy in range(source.relit)] or [tile]


def taught(tile: Tile, estimates: FloatArray) -> Tile:
    """With a teacher's heights where it has none, and the teacher's class where that is a clear choice."""
    seen = ~np.isnan(tile.image[0])
    # A hole in a survey is left open: the teacher knows no more about it than the image shows.
    height = tile.height if np.isfinite(tile.height).any() else np.where(seen, estimates[0], np.nan)
    return replace(tile, height=height, allowed=np.where(seen, labels.narrowed(tile.allowed, estimates[2:]), 0))


def _estimates(teacher: str, tile: Tile) -> FloatArray:
    model, needs_heights = _teacher(teacher), bool(np.isnan(tile.height).all())
    return predict_tile(model.network, model.recipe, tile, usable_cores(), average_flips=needs_heights)


@cache
def _teacher(name: str) -> HeightModel:
    return HeightModel.load(find_model("height", name), "auto")
