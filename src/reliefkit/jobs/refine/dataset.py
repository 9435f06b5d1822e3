"""A recipe's sources as pairs: real ones, and ones simulated from real or generated surfaces."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from zlib import crc32

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.jobs.refine.pairs import Pair, Split, detrended, fill_small_holes, levelled, split_site
from reliefkit.jobs.refine.recipe import Recipe, Source
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.filters import interpolate
from reliefkit.raster.radiometry import Stretch
from reliefkit.raster.tiling import Window
from reliefkit.simulate import scenes, stereo

IMAGES = ("rgb", "pan")
RIM = 12  # pixels of a simulated scene that lean out of view


def load(source: Source, data: Path, recipe: Recipe) -> Split:
    split = Split([], [], [])
    if source.pairs:
        for pairs in _real_sites(source, data):
            parts = split_site(detrended(pairs), recipe.preparation)
            for side, members in vars(parts).items():
                getattr(split, side).extend(members)
        return split
    surfaces = [_Surface(path) for path in _find(data, source.surfaces, "ndsm")] if source.surfaces else []

    def simulate(index: int) -> list[Pair]:
        random = np.random.default_rng(crc32(f"{recipe.seed} {source.name} {index}".encode()))
        if source.generated:
            return _simulated(*_generated(source.generated, index, recipe.scene, random), random)
        return _simulated(*surfaces[index % len(surfaces)].crop(recipe.scene, random), random)

    with ThreadPoolExecutor(usable_cores()) as pool:
        for pairs in pool.map(simulate, range(source.scenes)):
            if recipe.preparation.holds_out(pairs[0].site):
                split.validation.extend((pairs[0], pairs[-1]))
            else:
                split.train.extend(pairs)
    return split


def pack(recipe: Recipe, data: Path, out: Path) -> None:
    """Copy the layers that the recipe reads to `out` as arrays, to train from on a machine with no GDAL."""
    paths = set()
    for source in recipe.sources:
        for path in _find(data, source.pairs, "stereo") if source.pairs else ():
            paths |= {path, *(_beside(_site_of(path), layer) for layer in ("lidar", *IMAGES))}
        for path in _find(data, source.surfaces, "ndsm") if source.surfaces else ():
            paths |= {_beside(path, layer) for layer in ("ndsm", "dtm", *IMAGES)}
    for path in filter(Path.exists, paths):
        values, pixel_size = _read(path)
        (out / path.parent.relative_to(data)).mkdir(parents=True, exist_ok=True)
        np.savez_compressed(out / path.relative_to(data).with_suffix(".npz"), values=values, pixel_size=pixel_size)


def _real_sites(source: Source, data: Path) -> Iterator[list[Pair]]:
    by_site = defaultdict(list)
    for path in _find(data, source.pairs, "stereo"):
        by_site[_site_of(path)].append(path)
    for lidar, paths in by_site.items():
        reference, pixel_size = _read(lidar)
        reference, image = fill_small_holes(reference), _image(lidar, reference)
        site = lidar.stem.rpartition("_")[0]
        yield [levelled(Pair(site, pixel_size, _read(path, reference)[0], reference, image)) for path in paths]


class _Surface:
    """A real surface and its image."""

    def __init__(self, ndsm: Path) -> None:
        self.name = ndsm.stem.rpartition("_")[0]
        self.height, self.pixel_size = _read(ndsm)
        self.ground = _read(_beside(ndsm, "dtm"), self.height)[0]
        if (image := _image(ndsm, self.height)) is None:
            raise InputError(f"{ndsm.name} has no image to simulate stereo from. Put {self.name}_rgb.tif beside it.")
        self.image = image
        self.whole = np.isfinite(self.height + self.ground + image[0])

    def crop(self, side: int, random: np.random.Generator) -> tuple[str, stereo.Site, FloatArray, FloatArray]:
        """The most complete of a few random crops."""
        corners = random.integers(np.maximum(np.array(self.whole.shape) - side, 0) + 1, size=(4, 2)).tolist()
        crops = (Window(top, left, top + side, left + side) for top, left in corners)
        window = max(crops, key=lambda crop: crop.cut(self.whole).sum())
        image = window.cut(self.image).astype(np.float32)
        ground, height, red, green, blue = map(interpolate, (window.cut(self.ground), window.cut(self.height), *image))
        # Slopes are detrended before the network sees them, and would only widen the matcher's search.
        ground = ground - 0.8 * cv2.GaussianBlur(ground, (0, 0), 24)
        trees = (height > 2) & (cv2.blur(2 * green - red - blue, (5, 5)) > 0.05)
        site = stereo.Site(ground, height, (red + green + blue) / 3, trees, np.zeros_like(trees), self.pixel_size)
        return self.name, site, np.where(window.cut(self.whole), ground + height, np.nan), image


def _generated(
    kind: scenes.Kind, index: int, side: int, random: np.random.Generator
) -> tuple[str, stereo.Site, FloatArray, FloatArray]:
    pixel_size, lean = float(random.choice([0.3, 0.3, 0.4, 0.5, 0.5, 0.7])), max(random.uniform(-8, 12), 0)
    scene = scenes.generate(kind, seed=int(random.integers(2**32)), size=side, pixel_size=pixel_size, off_nadir=lean)
    image = scene.image.astype(np.float32)
    return f"synthetic_{kind}_{index}", stereo.Site.of(scene), scene.dtm + scene.ndsm, Stretch.fit(image)(image)


def _simulated(
    name: str, site: stereo.Site, reference: FloatArray, image: FloatArray, random: np.random.Generator
) -> list[Pair]:
    *singles, fused = stereo.products(site, random)
    inner, image = Window.whole(reference.shape).grown(-RIM), image.astype(np.float16)
    pairs = detrended([Pair(name, site.pixel_size, dsm, reference, image).cut(inner) for dsm in (*singles, fused)])
    # The fusion counts twice, since as many users have fused DSMs as single pairs.
    return [*pairs, pairs[-1]]


def _find(data: Path, pattern: str | None, layer: str) -> list[Path]:
    paths = sorted(path for ending in ("tif", "npz") for path in data.glob(f"{pattern}_{layer}.{ending}"))
    if not paths:
        raise InputError(f"{data} holds no {pattern}_{layer}.tif. Check the folder, or the recipe's sources.")
    return paths


def _beside(path: Path, layer: str) -> Path:
    return path.with_stem(f"{path.stem.rpartition('_')[0]}_{layer}")


def _site_of(path: Path) -> Path:
    """The reference of `<site>_stereo` or of `<site>_<variant>_stereo`."""
    own = _beside(path, "lidar")
    return own if own.exists() else _beside(path.with_stem(path.stem.rpartition("_")[0]), "lidar")


def _image(beside: Path, like: FloatArray) -> FloatArray | None:
    paths = [path for layer in IMAGES if (path := _beside(beside, layer)).exists()]
    return _read(paths[0], like)[0] if paths else None


def _read(path: Path, like: FloatArray | None = None) -> tuple[FloatArray, float]:
    """Heights, or an image stretched to 0 to 1, and the pixel size."""
    if not path.exists():
        raise InputError(f"{path} does not exist, and the layers beside it need it. Add it, or narrow the pattern.")
    if path.suffix == ".npz":
        with np.load(path) as packed:
            values, pixel_size = packed["values"], float(packed["pixel_size"])
    else:
        values, pixel_size = _read_raster(path)
    if like is not None and values.shape[-2:] != like.shape:
        raise InputError(f"{path.name} is not on the grid of the layers beside it. Warp it to match, with gdalwarp.")
    return values, pixel_size


def _read_raster(path: Path) -> tuple[FloatArray, float]:
    # Imported here, so that training from packed arrays needs no GDAL.
    from reliefkit.raster.imagery import survey
    from reliefkit.raster.reading import Raster
    from reliefkit.raster.surface import survey_surface

    with Raster.open(path) as raster:
        if path.stem.endswith(IMAGES):
            imagery = survey(raster)
            return imagery.stretch(imagery.photo.read()).astype(np.float16), imagery.location.pixel_size[0]
        surface = survey_surface(raster)
        return surface.read()[0], surface.location.pixel_size[0]
