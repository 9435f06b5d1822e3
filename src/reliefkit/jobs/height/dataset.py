"""A recipe's sources as tiles, from GeoTIFFs or from packed arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.jobs.height import labels, synthetic
from reliefkit.jobs.height.recipe import Recipe, Source
from reliefkit.jobs.height.tiles import Tile
from reliefkit.raster.classes import Cover

IMAGE_ENDINGS = ("_rgb.tif", "_pan.tif")
GRIDDED = "rgb.tif"  # in a folder that `grid` wrote
PACKED_ENDING = "_tile.npz"
WIDEST_ROOF = 70.0  # metres


def real_tiles(source: Source, data: Path) -> Iterator[Tile]:
    """A source's tiles as they are stored, each at its own pixel size."""
    for path in _paths(source, data):
        tile = Tile.load(path) if path.name.endswith(PACKED_ENDING) else read_tile(path)
        if source.rough_outlines:
            built = tile.allowed == labels.bits(Cover.BUILDING)
            tile = replace(tile, allowed=np.where(built, tile.allowed | labels.ROUGH, tile.allowed))
        yield tile


def training_tiles(source: Source, data: Path, recipe: Recipe) -> list[Tile]:
    """A source's tiles at the model's pixel size. A relit copy keeps its name, and so is held out with it."""
    if source.generated:
        seeds = (crc32(f"{recipe.seed} {source.generated} {index}".encode()) for index in range(source.scenes))
        return [synthetic.generated(source.generated, seed).at(recipe.pixel_size) for seed in seeds]
    tiles = [tile.at(recipe.pixel_size) for tile in real_tiles(source, data)]
    if not source.relit:
        return tiles
    return [
        synthetic.relit(tile, crc32(f"{tile.name} {copy}".encode())) for tile in tiles for copy in range(source.relit)
    ]


def pack(recipe: Recipe, data: Path, out: Path) -> None:
    """Copy the recipe's tiles to `out` as arrays, to train from on a machine with no GDAL."""
    for path in sorted({path for source in recipe.sources for path in _paths(source, data)}):
        tile = read_tile(path)
        folder = out / (path.parent.parent if path.name == GRIDDED else path.parent).relative_to(data)
        folder.mkdir(parents=True, exist_ok=True)
        tile.save(folder / f"{tile.name}{PACKED_ENDING}")


def read_tile(path: Path) -> Tile:
    """An image with its `_ndsm` (or `_lidar`, a surface) and `_classes` layers, whichever exist."""
    # Imported here, so that training from packed arrays needs no GDAL.
    from reliefkit.raster.imagery import survey
    from reliefkit.raster.reading import Raster

    name = path.stem.rpartition("_")[0] or path.parent.name
    with Raster.open(path) as raster:
        imagery = survey(raster)
        image = imagery.photo.read()
    files = {layer: path.with_stem(f"{name}_{layer}") for layer in ("ndsm", "lidar", "classes")}
    if path.name == GRIDDED:
        # A cloud's ground class takes in roads and lawns, so its land cover is derived from the heights instead.
        files = {"ndsm": path.with_name("ndsm.tif")}
    rasters = {layer: Raster.open(file) for layer, file in files.items() if file.exists()}
    if not rasters:
        raise InputError(f"{path.name} has no labels. Put {name}_ndsm.tif or {name}_classes.tif beside it.")
    for layer in rasters.values():
        if layer.grid.shape != raster.grid.shape or not layer.grid.transform.almost_equals(raster.grid.transform):
            raise InputError(f"{layer.name} is not on the grid of {path.name}. Warp it to match, with gdalwarp.")
    pixel_size = imagery.location.pixel_size[0]
    height = np.full(raster.grid.shape, np.nan, np.float32)
    if "ndsm" in rasters:
        height = np.asarray(rasters["ndsm"])
    elif "lidar" in rasters:
        height = _above_ground(np.asarray(rasters["lidar"]), pixel_size)
    if "classes" in rasters:
        allowed = labels.from_ids(np.asarray(rasters["classes"]), rasters["classes"].name)
    else:
        allowed = labels.from_heights(image, height, pixel_size)
    return Tile(name, imagery.location.pixel_size, image, height, allowed)


def _paths(source: Source, data: Path) -> list[Path]:
    if source.tiles is None:
        return []
    paths = sorted(
        path for ending in (*IMAGE_ENDINGS, f"/{GRIDDED}", PACKED_ENDING) for path in data.glob(source.tiles + ending)
    )
    if not paths:
        raise InputError(f"{data} holds no {source.tiles}_rgb.tif. Check the folder, or the recipe's sources.")
    return paths


def _above_ground(surface: FloatArray, pixel_size: float) -> FloatArray:
    """By a morphological opening, which suits flat towns only."""
    side = round(WIDEST_ROOF / pixel_size) | 1
    filled = cv2.medianBlur(np.nan_to_num(surface, nan=np.nanmax(surface)), 5)
    ground = cv2.morphologyEx(filled, cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
    return np.asarray(np.maximum(surface - cv2.blur(ground, (side // 8 | 1,) * 2), 0))
