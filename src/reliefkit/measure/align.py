"""The shift between two surfaces: a robust least-squares fit of their difference to their slopes, coarse to fine."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.errors import InputError
from reliefkit.measure.metrics import modal_offset
from reliefkit.measure.robust import biweight, core_spread, densest, nmad
from reliefkit.measure.sampling import spread_over
from reliefkit.raster.filters import interpolate, square
from reliefkit.raster.interpolation import sample
from reliefkit.raster.location import Location
from reliefkit.raster.resampling import Reader
from reliefkit.raster.surface import Surface
from reliefkit.raster.tiling import Window
from reliefkit.raster.warping import footprint, heights_on

Exclusion = Callable[[Location], Callable[[Window], BoolArray]]
"""Gives, for any grid, the pixels that are known not to be stable."""

OVERVIEW, SMALLEST = 640, 40  # pixels a side
SMOOTHING = 1.3  # pixels
FEWEST = 100  # pixels in common
MOST = 150_000  # pixels in a fit


class TooFlat(InputError):
    """The surfaces have no relief in common to fix a horizontal shift by."""


@dataclass(frozen=True)
class Shift:
    """Metres east, north and up to add to a surface, and metres up for each metre east and north of `centre`."""

    centre: tuple[float, float]
    dx: float = 0.0
    dy: float = 0.0
    dz: float = 0.0
    tilt_east: float = 0.0
    tilt_north: float = 0.0

    def applied(self, surface: Surface, target: Location) -> Reader:
        read = heights_on([surface], target.moved(-self.dx, -self.dy))

        def shifted(window: Window) -> FloatArray:
            if not self.tilt_east and not self.tilt_north:
                return read(window) + np.float32(self.dz)
            east, north = target.metres_from(self.centre, window)
            return read(window) + np.asarray(self.dz + self.tilt_east * east + self.tilt_north * north, np.float32)

        return shifted


@dataclass(frozen=True)
class Alignment:
    shift: Shift
    figures: dict[str, float]
    difference_before: FloatArray
    difference_after: FloatArray
    """Over `overview`."""
    overview: Location


@dataclass(frozen=True)
class _Patch:
    """Both surfaces, smoothed, on one grid whose `steps` are metres (east, north) down a column and along a row."""

    moving: FloatArray
    reference: FloatArray
    east: FloatArray
    north: FloatArray
    steps: FloatArray

    def halved(self) -> _Patch:
        layers = self.moving, self.reference, self.east, self.north
        moving, reference, east, north = (layer[::2, ::2] for layer in layers)
        return _Patch(_smoothed(moving), _smoothed(reference), east, north, 2 * self.steps)

    def moved(self, east: float, north: float) -> FloatArray:
        down, across = np.linalg.solve(self.steps.T, (east, north))
        rows, cols = np.ogrid[: self.moving.shape[0], : self.moving.shape[1]]
        rows, cols = rows - down, cols - across
        inside = (rows >= 1) & (rows <= len(rows) - 2) & (cols >= 1) & (cols <= cols.size - 2)
        return np.asarray(np.where(inside, sample(self.moving[None], rows, cols, 3)[0], np.nan))


def find_alignment(
    moving: Surface,
    reference: Surface,
    frame: Location,
    exclude: Exclusion | None = None,
    *,
    tilt: bool = False,
    vertical_only: bool = False,
    fixed: bool = False,
) -> Alignment:
    """East and north are those of `frame`. The fit is at the coarser of the two pixel sizes. `fixed` only compares."""
    names = f"{moving.raster.name} and {reference.raster.name}"
    shared = footprint(moving.location.grid, frame.grid).overlap(footprint(reference.location.grid, frame.grid))
    if not all(shared.shape):
        raise InputError(f"{names} do not overlap. Check the CRS and georeferencing of both.")
    size = max(min(surface.location.pixel_size) for surface in (moving, reference))
    fine = frame.cut(shared) if size < 1.2 * min(frame.pixel_size) else frame.cut(shared).at(size)
    overview = fine.within(OVERVIEW)
    shift = Shift(fine.grid.transform @ (fine.grid.shape[1] / 2, fine.grid.shape[0] / 2))

    def read(location: Location, windows: Sequence[Window], shift: Shift) -> list[_Patch]:
        readers = shift.applied(moving, location), heights_on([reference], location)
        unstable, patches = exclude and exclude(location), []
        for window in windows:
            ours, theirs = (reader(window)[0] for reader in readers)
            theirs = np.where(unstable(window), np.nan, theirs) if unstable else theirs
            places = location.metres_from(shift.centre, window)
            patches.append(_Patch(ours, theirs, *places, np.array(location.ground_steps)))
        return patches

    (whole,) = read(overview, [Window.whole(overview.grid.shape)], shift)
    before = whole.moving - whole.reference
    if (both := ~np.isnan(before)).sum() < FEWEST:
        where = " outside --exclude" if exclude else ""
        raise InputError(f"{names} do not overlap{where}: they have {both.sum()} heights in common. Check both.")
    windows = spread_over(both, fine.grid.shape)
    if vertical_only:
        differences = np.concatenate([(p.moving - p.reference).ravel() for p in read(fine, windows, shift)])
        shift = replace(shift, dz=-_mode(differences[~np.isnan(differences)]))
    elif not fixed:
        pyramid = [_with_smoothing(whole)]
        while min(pyramid[-1].moving.shape) >= 2 * SMALLEST and both.sum() > 4 ** len(pyramid) * 4 * FEWEST:
            pyramid.append(pyramid[-1].halved())
        terms = np.array([0, 0, -densest(before[both]), 0, 0])
        for level in reversed(pyramid):
            terms, is_fixed = _fit([level], terms, tilt and level is pyramid[0])
        if overview.grid.shape != fine.grid.shape:
            patches = read(fine, windows, Shift(shift.centre, *terms.tolist()))
            more, fixed_finely = _fit(list(map(_with_smoothing, patches)), np.zeros(5), tilt)
            terms, is_fixed = terms + more * fixed_finely, is_fixed or fixed_finely
        if not is_fixed:
            raise TooFlat(
                f"{names} are too flat, or too unlike, to fix a horizontal shift. Pass --vertical-only to level them."
            )
        shift = Shift(shift.centre, *terms.tolist())
    plane = shift.dz + shift.tilt_east * whole.east + shift.tilt_north * whole.north
    moved = whole.moved(shift.dx, shift.dy) if shift.dx or shift.dy else whole.moving
    after = (moved + plane - whole.reference).astype(np.float32)
    figures = {"dx": shift.dx, "dy": shift.dy, "dz": shift.dz}
    figures |= {"tilt_east_m_per_km": 1000 * shift.tilt_east, "tilt_north_m_per_km": 1000 * shift.tilt_north}
    figures |= {"nmad_before_m": nmad(before[both]), "nmad_after_m": nmad(after[~np.isnan(after)])}
    return Alignment(shift, {name: round(value, 4) for name, value in figures.items()}, before, after, overview)


def _mode(differences: FloatArray) -> float:
    """The modal offset, however far it is from zero, and to better than one bin."""
    middle = float(np.median(differences))
    mode = middle + np.nan_to_num(modal_offset(differences - middle))
    for _ in range(10):
        mode += np.average(off := differences - mode, weights=biweight(off / max(core_spread(off), 1e-3)))
    return float(mode)


def _smoothed(values: FloatArray) -> FloatArray:
    """Across pinholes, but not up to an edge, where a mean from one side would be off by the slope."""
    known = cv2.morphologyEx(np.isfinite(values).view(np.uint8), cv2.MORPH_CLOSE, square(3))
    inner = cv2.erode(known, square(5), borderValue=0) > 0
    return np.where(inner, cv2.GaussianBlur(interpolate(values), (0, 0), SMOOTHING), np.nan)


def _with_smoothing(patch: _Patch) -> _Patch:
    return replace(patch, moving=_smoothed(patch.moving), reference=_smoothed(patch.reference))


def _fit(patches: Sequence[_Patch], terms: FloatArray, tilt: bool) -> tuple[FloatArray, bool]:
    """Gauss-Newton steps from `terms`, which are a `Shift`'s five, and whether relief fixed the first two."""
    pixel, is_fixed = np.linalg.norm(patches[0].steps, axis=1).min(), False
    stride = math.ceil(math.sqrt(sum(patch.moving.size for patch in patches) / MOST))
    for _ in range(20):
        columns = np.hstack([_observations(patch, terms, stride) for patch in patches])
        if (columns := columns[:, np.isfinite(columns).all(axis=0)].astype(float)).shape[1] < FEWEST / 4:
            break
        residual, ours, theirs, places = columns[0], columns[1:3], columns[3:5], columns[5:]
        slopes = (ours + theirs) / 2
        # Steep ground is the least sure of its height, and must not be taken for change.
        steepness = np.hypot(*slopes)
        doubt = np.hypot(1, steepness / max(2 * np.median(steepness), 0.05))
        spread = max(core_spread(residual / doubt), 1e-4)
        weights = biweight(residual / doubt / spread) / doubt**2
        level = np.vstack([np.ones_like(residual), *(places if tilt else [])])
        is_fixed = _have_relief_in_common(ours, theirs, level, weights, spread / pixel)
        design = np.vstack([-slopes * is_fixed, level])
        step = np.linalg.lstsq((design * weights) @ design.T, -(design * weights) @ residual, rcond=1e-14)[0]
        step = step / max(np.hypot(*step[:2]) / pixel / 2, 1)
        terms = terms + np.pad(step, (0, 5 - len(step)))
        if np.hypot(*step[:2]) < 0.001 * pixel and abs(step[2]) < 0.003 * spread + 1e-4:
            break
    return terms, is_fixed


def _observations(patch: _Patch, terms: FloatArray, stride: int) -> FloatArray:
    """The residual, the slopes (east, north) of the moving surface and of the reference, and the place."""
    moved, picked = patch.moved(*terms[:2]), np.s_[1:-1:stride, 1:-1:stride]
    east, north = patch.east[picked], patch.north[picked]
    residual = moved[picked] - patch.reference[picked] + terms[2] + terms[3] * east + terms[4] * north
    slopes = []
    for z in (moved, patch.reference):
        rises = np.stack([z[2:, 1:-1] - z[:-2, 1:-1], z[1:-1, 2:] - z[1:-1, :-2]])[:, ::stride, ::stride]
        slopes.append(np.linalg.inv(2 * patch.steps) @ rises.reshape(2, -1))
    return np.vstack([residual.ravel(), *slopes, east.ravel(), north.ravel()])


def _have_relief_in_common(
    ours: FloatArray, theirs: FloatArray, level: FloatArray, weights: FloatArray, noise: float
) -> bool:
    """Whether the slopes vary, together, in every direction. On a plane, a shift is the same as a rise."""
    explained = np.linalg.pinv((level * weights) @ level.T, 1e-14) @ (level * weights)
    ours, theirs = (slopes - (explained @ slopes.T).T @ level for slopes in (ours, theirs))
    shared = (ours * weights) @ theirs.T
    strengths, directions = np.linalg.eigh((shared + shared.T) / 2)
    own = [weights @ (directions[:, 0] @ slopes) ** 2 for slopes in (ours, theirs)]
    return bool(strengths[0] > max(0.2 * math.sqrt(own[0] * own[1]), 100 * noise**2, 1e-7 * weights.sum()))
