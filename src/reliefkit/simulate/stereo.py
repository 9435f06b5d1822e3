"""Stereo DSMs with real errors: two views of a surface are rendered, matched and gridded."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.raster.classes import Cover
from reliefkit.simulate.rendering import Sun, shade
from reliefkit.simulate.scenes import Scene

Lean = tuple[float, float]
"""The (rows, cols) pixels by which each metre of height moves a point in a view."""


@dataclass(frozen=True)
class Site:
    """What a satellite is to look at. Every layer is (rows, cols)."""

    ground: FloatArray
    height: FloatArray
    grey: FloatArray
    """Reflectance, in 0 to 1."""
    trees: BoolArray
    water: BoolArray
    pixel_size: float

    @classmethod
    def of(cls, scene: Scene) -> Site:
        trees, water = scene.classes == Cover.TREE, scene.classes == Cover.WATER
        return cls(scene.dtm, scene.ndsm, scene.albedo.mean(axis=2), trees, water, scene.pixel_size)

    def transposed(self) -> Site:
        layers = self.ground, self.height, self.grey, self.trees, self.water
        ground, height, grey, trees, water = (np.ascontiguousarray(layer.T) for layer in layers)
        return replace(self, ground=ground, height=height, grey=grey, trees=trees, water=water)


@dataclass(frozen=True)
class Pipeline:
    """A sensor and a matcher's settings, which all the pairs of one product share."""

    blur: float
    noise: float
    block: int
    smoothness: float
    uniqueness: int
    speckle: int
    distrust: int
    """The width, in pixels, of the rim that is dropped around each patch of failed matches."""
    gridding: float
    """The sigma, in pixels, with which points are spread over cells."""

    @classmethod
    def random(cls, random: np.random.Generator) -> Pipeline:
        return cls(
            blur=random.uniform(0.5, 1.3),
            noise=0.003 * 5 ** random.random(),
            block=int(random.choice([3, 5, 5, 7, 7, 9, 13])),
            smoothness=0.6 * 4 ** random.random(),
            uniqueness=int(random.choice([0, 0, 3, 8, 15])),
            speckle=int(random.choice([0, 30, 100, 200, 400])),
            distrust=int(random.choice([0, 0, 1, 2])),
            gridding=float(random.choice([0.3, 0.45, 0.45, 0.6, 0.8])),
        )


def products(site: Site, random: np.random.Generator, pairs: int = 4) -> list[FloatArray]:
    """The DSM of each of several pairs, and last their fusion."""
    pipeline = Pipeline.random(random)
    # In winter, a matcher looks through the crowns of whole stands.
    in_leaf = np.clip(0.5 + 2 * noise(site.height, 25 / site.pixel_size, random), 0.05, 1)
    winter = replace(site, height=np.where(site.trees, in_leaf * site.height, site.height))
    wintry = random.choice([0, 0, 0.2, 0.6])
    dsms = [stereo_dsm(winter if random.random() < wintry else site, pipeline, random) for _ in range(pairs)]
    return [*dsms, fuse(dsms, random.choice([0.5, 0.5, 0.3]))]


def stereo_dsm(site: Site, pipeline: Pipeline, random: np.random.Generator) -> FloatArray:
    """The DSM from one pair, under random view angles and suns, with NaN where matching failed."""
    if random.random() < 0.5:
        return _pair_along_rows(site, pipeline, random)
    return np.ascontiguousarray(_pair_along_rows(site.transposed(), pipeline, random).T)


def fuse(dsms: Sequence[FloatArray], quantile: float = 0.5) -> FloatArray:
    """A quantile of the pairs that have a height at each pixel."""
    ordered = np.sort(np.stack(dsms, axis=-1))
    rank = quantile * np.maximum(np.isfinite(ordered).sum(axis=-1, keepdims=True) - 1, 0)
    below, above = (np.take_along_axis(ordered, side(rank).astype(int), -1)[..., 0] for side in (np.floor, np.ceil))
    return np.asarray((below + above) / 2)


def _pair_along_rows(site: Site, pipeline: Pipeline, random: np.random.Generator) -> FloatArray:
    base_to_height = random.uniform(0.12, 0.5) * random.choice([-1, 1])
    across, along = random.normal(0, 0.16, 2)
    leans = [(across / site.pixel_size, (along + side * base_to_height / 2) / site.pixel_size) for side in (1, -1)]
    surface = site.ground + site.height
    level = float(np.median(surface))
    surface -= level

    same_day = random.random() < 0.55
    sun = Sun.random(random)
    suns = sun, sun if same_day else Sun(sun.azimuth + random.normal(0, 25), random.uniform(30, 72), sun.sky)
    # Leaves move and water glints, so neither looks the same twice.
    unstable = site.trees * random.uniform(0.02, 0.1 if same_day else 0.25) + site.water * 0.1 + 0.035 * (not same_day)
    grey = site.grey * (1 + 0.03 * noise(surface, 1.5, random))
    facade = random.uniform(0.15, 0.6) * (1 + 0.2 * noise(surface, 3, random))
    views = []
    for lean, its_sun in zip(leans, suns, strict=True):
        albedo = grey * (1 + unstable * noise(surface, 2, random))
        lit = shade(albedo[..., None], surface, site.pixel_size, its_sun)[..., 1].astype(np.float32)
        view = cv2.GaussianBlur(_view(surface, lit, facade, lean), (0, 0), pipeline.blur)
        views.append(view + pipeline.noise * random.standard_normal(view.shape, np.float32))

    parallax = leans[0][1] - leans[1][1]
    reach = sorted(parallax * float(end) for end in (surface.min() - 8, surface.max() + 12))
    heights = _match(views, reach, pipeline) / parallax
    return _grid(heights, leans[0], pipeline.gridding) + level


def noise(like: FloatArray, wavelength: float, random: np.random.Generator) -> FloatArray:
    coarse = random.standard_normal([math.ceil(side / wavelength) + 1 for side in like.shape], np.float32)
    return cv2.resize(coarse, like.shape[::-1], interpolation=cv2.INTER_CUBIC)


def _view(surface: FloatArray, lit: FloatArray, facade: FloatArray, lean: Lean) -> FloatArray:
    """A parallel projection, found by lowering each pixel's ray until it meets the surface."""
    step = 0.7 / max(math.hypot(*lean), 0.1)
    margin = math.ceil((abs(surface).max() + step) * max(map(abs, lean))) + 1
    padded = np.pad(surface, margin, mode="edge")
    met = np.full_like(surface, surface.min())
    for level in np.arange(surface.min(), surface.max(), step).tolist():
        top, left = (margin - round(level * by) for by in lean)
        under = padded[top : top + surface.shape[0], left : left + surface.shape[1]]
        np.copyto(met, np.minimum(under, level + step), where=under >= level)
    rows, cols = (np.asarray(at - met * by, np.float32) for at, by in zip(np.indices(met.shape), lean, strict=True))

    def seen(layer: FloatArray, down: FloatArray) -> FloatArray:
        return cv2.remap(layer, cols, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    on_wall = seen(cv2.dilate(surface, np.ones((2, 2), np.uint8)), rows) > met + step + 2
    return np.where(on_wall, (seen(facade, rows + 2 * met) + seen(lit, rows)) / 2, seen(lit, rows))


def _match(views: Sequence[FloatArray], reach: Sequence[float], pipeline: Pipeline) -> FloatArray:
    """The first view's disparities, by semi-global matching."""
    least, count = math.floor(reach[0]), 16 * math.ceil((reach[1] - reach[0] + 2) / 16)
    margin = count + abs(least)  # the matcher leaves this much of each side blank
    left, right = (
        np.pad(np.clip(128 + 50 * (view - view.mean()) / view.std(), 0, 255).astype(np.uint8), ((0, 0), (margin,) * 2))
        for view in views
    )
    penalty = round(8 * pipeline.smoothness * pipeline.block**2)
    matcher = cv2.StereoSGBM.create(
        minDisparity=least,
        numDisparities=count,
        blockSize=pipeline.block,
        P1=penalty,
        P2=min(4 * penalty, 6000),  # its sums are 16-bit
        disp12MaxDiff=1,
        preFilterCap=31,
        uniquenessRatio=pipeline.uniqueness,
        speckleWindowSize=pipeline.speckle,
        speckleRange=1,
        mode=cv2.STEREO_SGBM_MODE_HH4,
    )
    disparity = matcher.compute(left, right)[:, margin:-margin].astype(np.float32) / 16
    failed = disparity < least
    patches = cv2.erode(failed.astype(np.uint8), np.ones((2, 2), np.uint8))
    rim = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * pipeline.distrust + 1,) * 2)
    return np.where(failed | (cv2.dilate(patches, rim) > 0), np.nan, disparity)


def _grid(heights: FloatArray, lean: Lean, sigma: float) -> FloatArray:
    """Each matched pixel put back over the ground that its height implies."""
    at = np.nonzero(np.isfinite(heights))
    values = heights[at]
    rows, cols = (np.round(index - values * by).astype(int) for index, by in zip(at, lean, strict=True))
    inside = (rows >= 0) & (rows < heights.shape[0]) & (cols >= 0) & (cols < heights.shape[1])
    cells = np.ravel_multi_index((rows[inside], cols[inside]), heights.shape)
    total, count = (
        cv2.GaussianBlur(np.bincount(cells, of, heights.size).reshape(heights.shape).astype(np.float32), (3, 3), sigma)
        for of in (values[inside], None)
    )
    return np.asarray(total / np.where(count > 0.05, count, np.nan), np.float32)
