"""From heights above ground to absolute heights, by a coarse DEM and by control points."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.measure.points import Points
from reliefkit.measure.robust import biweight
from reliefkit.raster.datums import with_datum
from reliefkit.raster.filters import interpolate, square
from reliefkit.raster.interpolation import sample
from reliefkit.raster.location import Location
from reliefkit.raster.resampling import Reader
from reliefkit.raster.surface import Surface
from reliefkit.raster.tiling import Window
from reliefkit.raster.warping import footprint, heights_on, pixels_in, values_on

DemKind = Literal["terrain", "surface"]

FINEST_CELL = 20.0  # metres. A finer DEM is compared with the heights at this size.
NEGLIGIBLE = 0.5  # metres of mean height, under which a DEM's kind does not matter
SURVEY_ERROR = 0.3  # metres: of a control point, and of the ground between a DEM's cells


def ground_from_dem(
    dems: Sequence[Surface], kind: DemKind | None, ndsm: Reader, location: Location
) -> tuple[Reader, DemKind]:
    """The ground on `location`, where `ndsm` reads, and the kind that the DEM was taken for."""
    if kind != "terrain":
        cells = _Cells(dems, ndsm, location)
        kind = kind or cells.kind(dems[0].raster.name)
    if kind == "terrain":
        return heights_on(dems, location), kind
    ground = cells.ground()[None]
    return values_on(lambda window: window.cut(ground), cells.location, 1, location, order=3), kind


class _Cells:
    """The DEM's cells around a scene, each with the mean estimated height of what stands in it."""

    def __init__(self, dems: Sequence[Surface], ndsm: Reader, scene: Location) -> None:
        own = dems[0].location
        own = own.at(FINEST_CELL) if max(own.pixel_size) < FINEST_CELL / 2 else own
        around = own.cut(footprint(scene.grid, own.grid, clipped=False).grown(3))
        self.location = around.with_crs(with_datum(around.grid.crs, scene.grid.crs))
        whole = Window.whole(self.location.grid.shape)
        self.dem = heights_on(dems, self.location)(whole)[0]

        fine = scene.at(max(min(self.location.pixel_size) / 6, *scene.pixel_size))
        heights = values_on(ndsm, scene, 1, fine)(Window.whole(fine.grid.shape))[0]
        known = ~np.isnan(heights)
        self._cols, self._rows = pixels_in(self.location.grid, fine.grid, np.argwhere(known)[:, ::-1] + 0.5).T
        self._cell = np.ravel_multi_index((self._rows.astype(int), self._cols.astype(int)), whole.shape, "clip")
        self._counts = np.bincount(self._cell, minlength=self.dem.size).reshape(whole.shape)
        self.complete = (self._counts * fine.pixel_area > 0.65 * self.location.pixel_area) & ~np.isnan(self.dem)
        self.standing = self._means(heights[known])

    def kind(self, name: str) -> DemKind:
        """A surface model rises where buildings and trees are, and a terrain model takes no notice of them."""
        if np.nanmean(self.standing) < NEGLIGIBLE:
            return "terrain"
        ours, theirs = (
            (4 * z[1:-1, 1:-1] - z[:-2, 1:-1] - z[2:, 1:-1] - z[1:-1, :-2] - z[1:-1, 2:]).ravel()
            for z in (np.where(self.complete, layer, np.nan) for layer in (self.standing, self.dem))
        )
        ours, theirs = ours[known := ~np.isnan(ours)], theirs[known]
        if len(ours) >= 20 and (strength := ours @ ours):
            share = ours @ theirs / strength
            # Three standard errors, since neighbouring cells are not independent.
            doubt = 3 * np.std(theirs - share * ours) / math.sqrt(strength)
            if share - doubt > 0.2:
                return "surface"
            if share + doubt < 0.15:
                return "terrain"
        raise InputError(
            f"It is not clear whether {name} includes buildings and trees. Pass --dem-kind surface for Copernicus, "
            "SRTM, ALOS and ASTER, or --dem-kind terrain for bare earth, such as FABDEM or a national DTM."
        )

    def ground(self) -> FloatArray:
        """Heights at the cells' centres, such that ground plus what stands on it keeps each cell's mean."""
        wanted = self.dem - interpolate(self.standing)
        ground = wanted.copy()
        for _ in range(4):
            means = self._means(sample(ground[None], self._rows - 0.5, self._cols - 0.5, 3)[0])
            ground += np.where(self.inner, np.nan_to_num(wanted - means), 0)
        return np.asarray(ground)

    @property
    def inner(self) -> FloatArray:
        """A cell on the scene's edge is seen from one side, and its mean is off by its slope."""
        return np.asarray(cv2.erode(self.complete.astype(np.uint8), square(3)) > 0)

    def _means(self, values: FloatArray) -> FloatArray:
        sums = np.bincount(self._cell, values, self.dem.size).reshape(self.dem.shape)
        return np.asarray(sums / np.where(self._counts, self._counts, np.nan), np.float32)


@dataclass(frozen=True)
class Anchor:
    """The ground, and a factor for the heights above it."""

    ground: Reader
    scale: float = 1.0


def fit_control(
    points: Points, ground: Reader | None, ndsm: Reader, sigma: Reader, location: Location
) -> tuple[Anchor, dict[str, Any]]:
    """Offset, tilt and the scale of the nDSM, so that the surface meets the points, and a report of the fit.

    What the points do not settle stays as it was: one point gives only an offset, and points on the ground no scale.
    """
    shape, steps = location.grid.shape, np.array(location.ground_steps)
    standing, doubt = (points.values(read, shape) for read in (ndsm, sigma))
    miss = points.heights - standing - (points.values(ground, shape) if ground else 0)
    if not (used := ~np.isnan(miss)).any():
        raise InputError("No control point lies where there are heights. Check their coordinates.")
    middle = np.array([points.rows[used].mean(), points.cols[used].mean()])
    places = (np.column_stack([points.rows, points.cols]) - middle) @ steps
    # Under a metre, an estimated height is noise on the ground, and says nothing of scale.
    design = np.column_stack([np.ones(len(miss)), places, np.where(standing > 1, standing, 0)])
    doubt = np.hypot(SURVEY_ERROR, np.where(standing > 1, doubt, 0))
    tilt = 0.01 if ground else 0.1
    terms, weights = _robust_fit(
        design[used] / doubt[used, None], miss[used] / doubt[used], np.array([1e6, tilt, tilt, 0.3])
    )
    offset, east, north, stretch = terms.tolist()
    centre = location.grid.transform @ tuple(middle[::-1])

    def corrected(window: Window) -> FloatArray:
        eastward, northward = location.metres_from(centre, window)
        plane = (offset + east * eastward + north * northward)[None]
        return np.asarray(plane + ground(window) if ground else plane, np.float32)

    residuals, kept = design @ terms - miss, np.zeros(len(miss), bool)
    kept[used] = weights > 0
    report = {
        "offset_m": round(offset, 3),
        "tilt_east_m_per_km": round(1000 * east, 3),
        "tilt_north_m_per_km": round(1000 * north, 3),
        "scale": round(1 + stretch, 4),
        "rmse_m": round(float(np.sqrt(np.mean(residuals[kept] ** 2))), 3),
        "points": [
            {"name": name, "residual_m": round(float(residual), 3), "used": bool(is_kept)}
            for name, residual, is_kept in zip(points.names, residuals, kept, strict=True)
        ],
    }
    return Anchor(corrected, max(1 + stretch, 0.0)), report


def _robust_fit(design: FloatArray, target: FloatArray, expected: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Least absolute errors to find the blunders, then Tukey's weights. `expected` is each term's likely size."""
    weights = np.ones(len(target))
    for turn in range(50):
        terms = np.linalg.solve((design.T * weights) @ design + np.diag(expected**-2.0), (design.T * weights) @ target)
        residuals = target - design @ terms
        spread = max(1.4826 * float(np.median(abs(residuals))), 1)
        weights = 1 / np.maximum(abs(residuals), 1) if turn < 40 else biweight(residuals / spread)
    return terms, weights
