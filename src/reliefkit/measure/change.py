"""What changed between two aligned surfaces: where, and by what volume."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import cv2
import numpy as np
import shapely

from reliefkit.arrays import Array, BoolArray, FloatArray
from reliefkit.measure.detection import Noise
from reliefkit.measure.regions import outlines, pixels_of
from reliefkit.measure.slope import gradient, slope_degrees
from reliefkit.raster.filters import square
from reliefkit.raster.location import Location
from reliefkit.raster.resampling import Reader, padded
from reliefkit.raster.tiling import Window

Volumes = dict[str, float]
COLUMNS = ("area_m2", "mean_change_m", "cut_m3", "fill_m3", "net_m3", "net_error_m3", "measured_share")


def sigmas_for(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def difference_and_slope(before: Reader, after: Reader, location: Location) -> Reader:
    def read(window: Window) -> FloatArray:
        around = window.grown(2)
        surfaces = before(around)[0], after(around)[0]
        slopes = (np.nan_to_num(slope_degrees(*gradient(z, location.pixel_size)), nan=45) for z in surfaces)
        # A wall that both have is a place of error. One that only one has is the change itself.
        slope = np.minimum(*(cv2.dilate(each, square(3)) for each in slopes))
        return window.cut(np.stack([surfaces[1] - surfaces[0], slope]), around)

    return read


@dataclass(frozen=True)
class Difference:
    difference: Reader
    detection: Reader
    """The level of detection, at `confidence`."""
    location: Location
    noise: Noise
    confidence: float

    def changes(self, min_area: float, workers: int) -> tuple[Array, list[Volumes]]:
        """The outlines, in pixels, of what fell and what rose, and their volumes, the largest first."""
        shape, found = self.location.grid.shape, []
        for sign in (-1, 1):
            regions = outlines(self._beyond_detection(sign), shape, workers)
            for outline in regions[shapely.area(regions) * self.location.pixel_area >= min_area]:
                volumes = self.volumes(outline)
                # Among this many patches of its size, chance alone raises one by about this many sigmas.
                chance = math.sqrt(2 * math.log(shape[0] * shape[1] / outline.area)) + 1
                if abs(volumes["net_m3"]) * sigmas_for(self.confidence) > chance * volumes["net_error_m3"]:
                    found.append((outline, volumes))
        found.sort(key=lambda pair: -abs(pair[1]["net_m3"]))
        return np.array([outline for outline, _ in found], object), [volumes for _, volumes in found]

    def volumes(self, outline: shapely.Geometry | None) -> Volumes:
        """Of every measured pixel inside an outline. The error is at `confidence`."""
        sums, area = np.zeros(4), self.location.pixel_area
        for window, inside in pixels_of(outline, self.location.grid.shape):
            change, level = self.difference(window)[0][inside], self.detection(window)[0][inside]
            change, level = change[known := ~np.isnan(change)].astype(float), level[known].astype(float)
            sums += len(change), -change[change < 0].sum(), change[change > 0].sum(), level.sum()
        pixels, cut, fill, levels = sums.tolist()
        if outline is None or not pixels:
            return {"measured_share": 0.0}
        return {
            "area_m2": pixels * area,
            "mean_change_m": (fill - cut) / pixels,
            "cut_m3": abs(cut) * area,
            "fill_m3": fill * area,
            "net_m3": (fill - cut) * area,
            "net_error_m3": levels * area * self.noise.shrinkage(pixels),
            "measured_share": min(pixels / outline.area, 1),
        }

    def totals(self, changes: list[Volumes]) -> dict[str, float]:
        """A part of every change's error is shared with all the others, and the rest is its own."""
        totals = {}
        for name in ("cut", "fill"):
            rows = [row for row in changes if row[f"{name}_m3"] > abs(row["net_m3"]) / 2]
            errors, pixels = (np.array([row[key] for row in rows]) for key in ("net_error_m3", "area_m2"))
            shared = (
                errors
                * self.noise.shrinkages[-1]
                / [self.noise.shrinkage(a / self.location.pixel_area) for a in pixels]
            )
            totals[f"{name}_m3"] = math.fsum(row[f"{name}_m3"] for row in rows)
            totals[f"{name}_error_m3"] = math.sqrt(shared.sum() ** 2 + abs(errors**2 - shared**2).sum())
        return totals

    def _beyond_detection(self, sign: int) -> Callable[[Window], BoolArray]:
        difference, level = (padded(read, self.location.grid.shape, 1) for read in (self.difference, self.detection))

        def mask(window: Window) -> BoolArray:
            around = window.grown(2)
            beyond = (sign * difference(around)[0] > level(around)[0]).astype(np.uint8)
            # Anything under three pixels wide is noise, or a wall that the two surveys drew differently.
            return np.asarray(window.cut(cv2.morphologyEx(beyond, cv2.MORPH_OPEN, square(3)), around) > 0)

        return mask
