"""A recipe's sources as pairs: real ones, and ones simulated from real or generated surfaces."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from zlib import crc32

import cv2
import numpy as np

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.jobs.refine.pairs import Pair, Split, detrended, fill_small_holes, levelled, split_site
from reliefkit.jobs.refine.recipe import Recipe, Source
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.filters import interpolate
from reliefkit.raster.radiometry import Stretch
from reliefkit.raster.tiling import Window
from reliefkit.simulate import scenes, stereo
from reliefkit.training.sites import Site, packed_sites
from reliefkit.training.spool import Spool

RIM = 12  # pixels of a simulated scene that lean out of view


def tile_of(site: Site) -> Pair:
    stereo, reference, image = (site.layers.get(name) for name in ("stereo", "reference", "image"))
    assert stereo is not None and reference is not None
    return levelled(Pair(site.name, site.pixel_size[0], stereo, reference, image))


def load(source: Source, data: Path, recipe: Recipe, spool: Spool) -> Split:
    split, sites = Split([], [], []), packed_sites(data, source.wanted) if source.wanted else ()
    if source.pairs:
        for (_, _, side), versions in groupby(sites, lambda site: (site.name, site.corner, site.side)):
            pairs = list(map(tile_of, versions))
            if side == "validation":
                split.validation.extend(map(spool.keep, pairs))
                continue
            for same_ground in _by_reference(pairs):
                for part, members in vars(split_site(detrended(same_ground), recipe.preparation)).items():
                    getattr(split, part).extend(map(spool.keep, members))
        return split
    surfaces = [spool.keep(_Surface.of(site)) for site in sites]

    def simulate(index: int) -> list[Pair]:
        random = np.random.default_rng(crc32(f"{recipe.seed} {source.name} {index}".encode()))
        if source.generated:
            return _simulated(*_generated(source.generated, index, recipe.scene, random), random)
        return _simulated(*surfaces[index % len(surfaces)].crop(recipe.scene, random), random)

    with ThreadPoolExecutor(usable_cores()) as pool:
        for pairs in pool.map(simulate, range(source.scenes)):
            if recipe.preparation.holds_out(pairs[0].site):
                split.validation.extend(map(spool.keep, (pairs[0], pairs[-1])))
            else:
                split.train.extend(map(spool.keep, pairs))
    return split


def _by_reference(pairs: list[Pair]) -> Iterator[list[Pair]]:
    """With small holes filled. Versions of a site on different grids have different references."""
    for _, group in groupby(pairs, lambda pair: crc32(np.ascontiguousarray(pair.reference).data)):
        reference = fill_small_holes((same := list(group))[0].reference)
        yield [replace(pair, reference=reference) for pair in same]


@dataclass(frozen=True)
class _Surface:
    """A real surface and its image."""

    name: str
    pixel_size: float
    height: FloatArray
    ground: FloatArray
    image: FloatArray
    whole: BoolArray

    @classmethod
    def of(cls, site: Site) -> _Surface:
        height, ground, image = (site.layers[name] for name in ("ndsm", "dtm", "image"))
        return cls(site.name, site.pixel_size[0], height, ground, image, np.isfinite(height + ground + image[0]))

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
