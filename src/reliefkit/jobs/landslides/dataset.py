"""A recipe's sources as tiles, from the files that users have or from packed arrays."""

from __future__ import annotations

import glob
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from zlib import crc32

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.jobs.landslides.features import BANDS, PIXEL_SIZE
from reliefkit.jobs.landslides.recipe import Recipe, Source
from reliefkit.raster.tiling import Window
from reliefkit.simulate import slides

SCENE_ENDINGS = ("_s2.tif", "_rgb.tif", "_rgb.png", "_rgb.jpg")
PACKED = ".npz"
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

    def cut(self, window: Window) -> Tile:
        dem = None if self.dem is None else window.cut(self.dem)
        return replace(self, image=window.cut(self.image), mask=window.cut(self.mask), dem=dem)


def load(source: Source, data: Path, recipe: Recipe) -> list[Tile]:
    if source.terrain:
        dems = [_read(path, _read_dem)["dem"] for path in _paths(source, data)]
        seeds = (crc32(f"{recipe.seed} {source.terrain} {index}".encode()) for index in range(source.generated))
        return [_generated(dems[index % len(dems)], seed) for index, seed in enumerate(seeds)]
    return [_labelled(path, source) for path in _paths(source, data)]


def pack(recipe: Recipe, data: Path, out: Path) -> None:
    """Copy what the recipe reads to `out` as arrays, to train from on a machine with no GDAL."""
    for source in recipe.sources:
        for path in _paths(source, data):
            target = out / f"{path.relative_to(data)}{PACKED}"
            target.parent.mkdir(parents=True, exist_ok=True)
            np.savez_compressed(target, allow_pickle=False, **(_read_dem if source.terrain else _read_scene)(path))


def _labelled(path: Path, source: Source) -> Tile:
    name, layers = path.name.rpartition("_")[0], _read(path, _read_scene)
    image, dem = layers["image"], layers.get("dem")
    if source.labels == "mask":
        if "mask" not in layers:
            raise InputError(f"{path.name} has no labels. Put {name}_mask.tif beside it.")
        return Tile(name, image, layers["mask"], dem)
    if source.labels == "clear":
        return Tile(name, image, np.zeros_like(image[0]), dem)
    if dem is None or len(image) < 4:
        raise InputError(f"Slides can be generated on {path.name} only with B08 and a DEM. Add {name}_dem.tif.")
    # Bare ground may be a real slide. Only what is plainly green is known not to be.
    greenness = (image[3] - image[0]) / (image[3] + image[0])
    bare = (greenness < 0.5) | (image[0] > 1.5 * np.nanmedian(image[0]))
    unknown = cv2.dilate(bare.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    return Tile(name, image, np.where(unknown, np.nan, 0).astype(np.float32), dem, wants_slides=True)


def _generated(dem: FloatArray, seed: int) -> Tile:
    random = np.random.default_rng(seed)
    corners = random.integers(np.maximum(np.array(dem.shape) - GENERATED_SIDE, 0) + 1, size=(8, 2)).tolist()
    crops = (Window(top, left, top + GENERATED_SIDE, left + GENERATED_SIDE).cut(dem) for top, left in corners)
    crop = min(crops, key=lambda heights: np.isnan(heights).sum())
    # Lowered, mountains also give gentle ground, where nothing slides.
    scene = slides.generate(seed, dem=crop * np.float32(random.uniform(0.3, 1)))
    return Tile(f"synthetic_{seed}", scene.after, scene.mask.astype(np.float32), scene.dem)


def _paths(source: Source, data: Path) -> list[Path]:
    patterns = [source.terrain] if source.terrain else [f"{source.scenes}{ending}" for ending in SCENE_ENDINGS]
    paths = sorted(path for pattern in patterns for packed in ("", PACKED) for path in data.glob(pattern + packed))
    if not paths:
        raise InputError(f"{data} holds no {patterns[0]}. Check the folder, or the recipe's sources.")
    return paths


def _read(path: Path, reader: Callable[[Path], dict[str, FloatArray]]) -> dict[str, FloatArray]:
    if path.suffix != PACKED:
        return reader(path)
    with np.load(path) as packed:
        return dict(packed)


# GDAL is imported only in these two, so that training from packed arrays needs none.


def _read_scene(path: Path) -> dict[str, FloatArray]:
    from reliefkit.jobs.landslides.scene import survey_scene
    from reliefkit.jobs.landslides.sentinel2 import open_product
    from reliefkit.raster.reading import Raster
    from reliefkit.raster.surface import survey_surface
    from reliefkit.raster.warping import heights_on, labels_on

    def beside(layer: str) -> Raster | None:
        found = sorted(path.parent.glob(f"{glob.escape(path.name.rpartition('_')[0])}_{layer}.[pt][ni][gf]"))
        return Raster.open(found[0]) if found else None

    with open_product(path) as product:
        scene = survey_scene(product, pixel_size=None if product.is_georeferenced else PIXEL_SIZE)
        whole = Window.whole(scene.working.grid.shape)
        count = max(BANDS.index(band) for band in product.bands if band in BANDS) + 1
        layers = {"image": scene.read(whole)[:count]}
    if dem := beside("dem"):
        with dem:
            layers["dem"] = heights_on([survey_surface(dem)], scene.working)(whole)[0]
    if mask := beside("mask"):
        with mask:
            layers["mask"] = np.minimum(labels_on(mask, scene.working, scene.location.grid)(whole)[0], 1)
    return layers


def _read_dem(path: Path) -> dict[str, FloatArray]:
    from reliefkit.raster.reading import Raster
    from reliefkit.raster.surface import survey_surface
    from reliefkit.raster.warping import heights_on

    with Raster.open(path) as raster:
        surface = survey_surface(raster)
        location = surface.location.at(PIXEL_SIZE)
        return {"dem": heights_on([surface], location)(Window.whole(location.grid.shape))[0]}
