"""What commonly goes wrong between an input and its labels. Each check raises an error that names the fix."""

from __future__ import annotations

import math

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.raster.filters import blur, interpolate, square

FOOT = 0.3048
REACH = 24  # pixels searched for a shift
FEWEST_SLIDE_PIXELS = 300  # less than this may fit any brighter patch nearby
OTHERWISE = "If the data is right, pass --trust-data."


def edges(values: FloatArray, most: float = math.inf) -> FloatArray:
    """Steepness up to `most`, with NaN in and beside the holes."""
    smooth = cv2.GaussianBlur(interpolate(values.astype(np.float32)), (0, 0), 0.8)
    steepness = np.minimum(np.hypot(*np.gradient(smooth)), most)
    return np.asarray(np.where(cv2.dilate(np.isnan(values).view(np.uint8), square(3)), np.nan, np.sqrt(steepness)))


def shift_between(first: FloatArray, second: FloatArray) -> float:
    """The pixels by which two patterns are apart, or 0 unless they plainly fit better there than where they lie."""
    if min(first.shape) < 4 * REACH:
        return 0
    known = [np.isfinite(values).astype(np.float32) for values in (first, second)]
    ours, theirs = (
        np.nan_to_num(values - blur(np.nan_to_num(values), 6, weight)).astype(np.float32)
        for values, weight in zip((first, second), known, strict=True)
    )
    fit = cv2.matchTemplate(ours, np.ascontiguousarray(theirs[REACH:-REACH, REACH:-REACH]), cv2.TM_CCORR_NORMED)
    plain = fit.max() > max(0.06, 4.5 * fit.std(), 1.5 * fit[REACH, REACH])
    return math.dist(np.unravel_index(fit.argmax(), fit.shape), (REACH, REACH)) if plain else 0


def shift_of_slides(red: FloatArray, mask: FloatArray) -> float:
    if np.sum(mask[REACH:-REACH, REACH:-REACH] == 1) < FEWEST_SLIDE_PIXELS:
        return 0
    return shift_between(np.log(np.maximum(red, 1)), mask.astype(np.float32))


def check_aligned(name: str, what: str, metres: float, allowed: float, fix: str) -> None:
    if metres > allowed:
        raise InputError(f"{name}: {what} are shifted against each other by about {metres:.0f} m. {fix} {OTHERWISE}")


def check_above_ground(name: str, whole: FloatArray, height: FloatArray, estimate: FloatArray) -> None:
    """`height` is a part of the `whole`. A model takes some wide roofs for ground, so it has only the last word."""
    if np.sum(abs(whole) < 0.5) > 0.1 * np.isfinite(whole).sum():
        return
    lowest, open_ground = np.nanpercentile(whole, 0.1), height[(estimate < 0.3) & ~np.isnan(height)]
    level = np.median(open_ground) if open_ground.size > 0.05 * height.size else 0
    if abs(level) > 3 or not -10 < lowest < 25:
        raise InputError(
            f"{name}: the ground is at about {level or lowest:.0f} m, so this is a DSM and not heights above ground. "
            f"Name it {name}_lidar.tif, and its ground will be found. {OTHERWISE}"
        )


def check_not_feet(name: str, height: FloatArray, estimate: FloatArray) -> None:
    standing = (height > 2) & (estimate > 2)
    if standing.mean() > 0.02 and (ratio := np.median(height[standing] / estimate[standing])) > 2.3:
        raise InputError(
            f"{name}: the heights are {ratio:.1f} times what the image suggests, so they may be in feet. "
            "Pass --z-unit ft, or --z-unit m if they are not."
        )


def check_same_unit(name: str, stereo: FloatArray, reference: FloatArray) -> None:
    both = np.isfinite(stereo) & np.isfinite(reference)
    ours, theirs = (np.ptp(np.percentile(values[both], [10, 90])) for values in (stereo, reference))
    if min(ours, theirs) > 1 and max(ours, theirs) / min(ours, theirs) > 0.7 / FOOT:
        raise InputError(
            f"{name}: the LiDAR's relief is {theirs / ours:.2f} times the stereo DSM's, so one of them is in feet. "
            f"Convert it, or set its unit with gdal_edit -units ft. {OTHERWISE}"
        )


def check_slopes(name: str, dem: FloatArray, pixel_size: float) -> None:
    slopes = np.hypot(*np.gradient(dem, pixel_size))
    if np.isfinite(slopes).any() and (typical := math.degrees(math.atan(np.nanmedian(slopes)))) > 52:
        raise InputError(
            f"{name}: half of the DEM is steeper than {typical:.0f} degrees, so it may be in feet. "
            "Pass --z-unit ft, or --z-unit m if it is not."
        )
