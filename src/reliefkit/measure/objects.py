"""Buildings, trees and water, from heights above ground and, if there is any, land cover."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from affine import Affine

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.measure.footprints import squared
from reliefkit.measure.regions import BLOCK, Mask, mask_of, outlines, pixels_of
from reliefkit.raster.blocks import map_windows
from reliefkit.raster.classes import Cover
from reliefkit.raster.filters import disc, square
from reliefkit.raster.location import Location
from reliefkit.raster.resampling import Reader
from reliefkit.raster.tiling import Window
from reliefkit.raster.vectors import Features, moved

LOWEST_BUILDING, LOWEST_TREE = 2.0, 3.0  # metres
SMALLEST_BUILDING, SMALLEST_WATER = 15.0, 50.0  # square metres
WIDEST_CROWN = 12.0  # metres of radius
ROOF_BEND = 0.12  # metres by which a roof's pixel may stand off the plane of its neighbours

BUILDING_COLUMNS = ("height_m", "height_p95_m", "area_m2", "volume_m3", "sigma_m", "ground_m")


@dataclass(frozen=True)
class Objects:
    """Its readers share the grid of `location`, and give NaN beyond it."""

    location: Location
    ndsm: Reader
    classes: Reader | None
    sigma: Reader | None
    dtm: Reader | None
    workers: int

    @property
    def _pixel(self) -> float:
        return max(self.location.pixel_size)

    def buildings(self) -> Features:
        down, across = self.location.ground_steps
        to_metres = Affine(across[0], down[0], 0, across[1], down[1], 0)
        tolerance = max(1.5 * self._pixel, 0.9)
        footprints = [
            squared(part, tolerance)
            for outline in outlines(self._built, self.location.grid.shape, self.workers)
            for part in shapely.get_parts(moved(outline, to_metres))
            if part.area >= SMALLEST_BUILDING
        ]
        in_pixels = moved(np.array(footprints, object), ~to_metres)
        rows = list(map(self._measured, in_pixels))
        kept = [index for index, row in enumerate(rows) if row.get("height_m", 0) >= LOWEST_BUILDING]
        return Features.of(self.location.grid, in_pixels[kept], BUILDING_COLUMNS, [rows[index] for index in kept])

    def heights_of(self, footprints: Features) -> Features:
        """The user's own polygons and attributes, in their own CRS, with heights added."""
        rows = list(map(self._measured, footprints.in_pixels(self.location.grid)))
        return footprints.with_columns(BUILDING_COLUMNS, rows)

    def trees(self, *buildings: Features) -> Features:
        built = mask_of(np.concatenate([layer.in_pixels(self.location.grid) for layer in buildings]))
        blocks = Window.whole(self.location.grid.shape).blocks(BLOCK)
        found = map_windows(lambda window: self._trees(window, built), blocks, self.workers)
        cols, rows, height, radius = np.hstack([trees for _, trees in found])
        attributes = {"height_m": height.round(2), "crown_radius_m": radius.round(2)}
        grid = self.location.grid
        return Features(shapely.points(*(grid.transform @ (cols, rows))), attributes, grid.crs)

    def water(self) -> Features:
        classes, found = self.classes, np.empty(0, object)
        if classes:
            found = outlines(lambda window: classes(window)[0] == Cover.WATER, self.location.grid.shape, self.workers)
        found = found[shapely.area(found) * self.location.pixel_area >= SMALLEST_WATER]
        rows = [{"area_m2": round(outline.area * self.location.pixel_area, 1)} for outline in found]
        return Features.of(self.location.grid, shapely.simplify(found, 1), ["area_m2"], rows)

    def _span(self, metres: float) -> int:
        return max(round(metres / self._pixel), 2) | 1

    def _built(self, window: Window) -> BoolArray:
        around = window.grown(self._span(20))
        heights = self.ndsm(around)[0]
        built = self.classes(around)[0] == Cover.BUILDING if self.classes else self._roof_like(np.nan_to_num(heights))
        built = (built & (heights >= LOWEST_BUILDING)).astype(np.uint8)
        for step in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN):
            built = cv2.morphologyEx(built, step, square(self._span(1.5)))
        return np.asarray(window.cut(built, around) > 0)

    def _roof_like(self, heights: FloatArray) -> BoolArray:
        """Roofs are made of planes, and crowns are not."""
        edged = np.pad(heights, 1, "edge")
        down, across = edged[2:, 1:-1] + edged[:-2, 1:-1], edged[1:-1, 2:] + edged[1:-1, :-2]
        bend = np.maximum(abs(heights - down / 2), abs(heights - across / 2))
        high = heights >= LOWEST_BUILDING
        planar = (high & (bend < ROOF_BEND * max(self._pixel, 0.5))).astype(np.float32)
        # Only the pixels that are clear of a wall have a vote.
        inner = cv2.erode(high.astype(np.float32), square(3))
        votes, voters = (cv2.blur(layer, (self._span(4.5),) * 2) for layer in (planar, inner))
        roof = cv2.morphologyEx(
            ((votes > 0.5 * voters) & (inner > 0)).astype(np.uint8), cv2.MORPH_OPEN, square(self._span(2.5))
        )
        return np.asarray(
            cv2.dilate(cv2.morphologyEx(roof, cv2.MORPH_CLOSE, square(self._span(3))), square(self._span(2.5))) > 0
        )

    def _measured(self, outline: shapely.Geometry | None) -> dict[str, float]:
        readers = [
            read or (lambda window: np.full((1, *window.shape), np.nan)) for read in (self.ndsm, self.sigma, self.dtm)
        ]
        parts = [
            np.stack([read(at)[0][inside] for read in readers])
            for at, inside in pixels_of(outline, self.location.grid.shape)
        ]
        heights, sigma, ground = (values[~np.isnan(values)] for values in np.hstack([np.empty((3, 0)), *parts]))
        if outline is None or not len(heights):
            return {}
        (median, top), area = np.percentile(heights, [50, 95]), outline.area * self.location.pixel_area
        row = {"height_m": median, "height_p95_m": top, "area_m2": area, "volume_m3": area * heights.mean()}
        # A roof's errors rise and fall together, so its pixels do not average them away.
        row |= {name: np.median(values) for name, values in (("sigma_m", sigma), ("ground_m", ground)) if len(values)}
        return {name: round(float(value), 2) for name, value in row.items()}

    def _trees(self, window: Window, built: Mask) -> FloatArray:
        """(4, trees): column, row, height and crown radius of those whose tops are in `window`."""
        around = window.grown(self._span(3 * WIDEST_CROWN))
        heights = self.ndsm(around)[0]
        crowns = (heights >= LOWEST_TREE - 1) & (cv2.dilate(built(around).astype(np.uint8), square(self._span(3))) == 0)
        if self.classes:
            crowns &= np.isin(self.classes(around)[0], (Cover.TREE, Cover.UNLABELLED))
        canopy = cv2.morphologyEx(np.where(crowns, heights, 0).astype(np.float32), cv2.MORPH_CLOSE, square(3))
        smooth = cv2.GaussianBlur(canopy, (0, 0), 0.9 / self._pixel)
        # Taller trees have wider crowns, within which a second peak is a branch.
        highest = [cv2.dilate(smooth, disc(self._span(width) // 2)) for width in (3.5, 5, 7)]
        tops = crowns & (smooth >= LOWEST_TREE - 0.5) & (smooth >= np.choose(np.digitize(smooth, (10, 20)), highest))
        count, marks = cv2.connectedComponents(tops.astype(np.uint8))
        if count == 1:
            return np.empty((4, 0))
        # A flat top counts once.
        at = np.flatnonzero(tops)[np.unique(marks[tops], return_index=True)[1]]
        seeds = np.ones(tops.shape, np.uint8)
        seeds.flat[at] = 0
        distance, found = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
        nearest = found.astype(int)
        height, labels = cv2.dilate(canopy, square(3)).flat[at], nearest.flat[at]
        own = np.zeros(nearest.max() + 1, np.float32)
        own[labels] = height
        crown = (canopy > 0.4 * own[nearest]) & (
            distance * self._pixel < np.minimum(1 + 0.45 * own[nearest], WIDEST_CROWN)
        )
        radius = np.sqrt(np.bincount(nearest[crown], minlength=len(own))[labels] * self.location.pixel_area / np.pi)
        rows, cols = np.add(np.unravel_index(at, tops.shape), [[around.top], [around.left]]) + 0.5
        inside = (rows > window.top) & (rows < window.bottom) & (cols > window.left) & (cols < window.right)
        return np.stack([cols, rows, height, radius])[:, inside & (height >= LOWEST_TREE)]
