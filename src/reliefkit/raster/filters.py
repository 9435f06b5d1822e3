"""Filters on (rows, cols) arrays with NaN in them."""

from __future__ import annotations

from functools import partial

import cv2
import numpy as np

from reliefkit.arrays import FloatArray


def blur(values: FloatArray, sigma: float, weight: FloatArray) -> FloatArray:
    """The Gaussian mean of sums with this `weight`. NaN only where none is in reach."""
    total, count = (cv2.GaussianBlur(of, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT) for of in (values, weight))
    return np.asarray(total / np.where(count > 1e-6, count, np.nan))


def interpolate(values: FloatArray) -> FloatArray:
    """Float32 (rows, cols) with each NaN filled smoothly, from ever coarser averages. All NaN gives zeros."""
    known = ~np.isnan(values)
    if known.all():
        return values
    if not known.any():
        return np.zeros_like(values)
    filled = _pull(np.where(known, values, 0), known.astype(np.float32))
    return np.where(known, values, filled)


def _pull(weighted: FloatArray, weight: FloatArray) -> FloatArray:
    if weight.min() > 0.01 or weight.size == 1:
        return weighted / weight
    coarse = cv2.pyrUp(_pull(cv2.pyrDown(weighted), cv2.pyrDown(weight)), dstsize=weight.shape[::-1])
    trust = np.minimum(4 * weight, 1)
    return np.asarray(trust * weighted / np.maximum(weight, 1e-12) + (1 - trust) * coarse)


def wide_blur(values: FloatArray, sigma: float) -> FloatArray:
    """A Gaussian of values with no NaN, at a cost that does not grow with `sigma`. A plane stays as it is."""
    shrink = max(int(sigma / 1.5), 1)
    margin = shrink * 6
    rows, cols = values.shape
    edges = (margin, margin + -rows % shrink), (margin, margin + -cols % shrink)
    wide = (
        np.pad(values, edges, mode="reflect", reflect_type="odd")
        if min(rows, cols) > 1
        else np.pad(values, edges, "edge")
    )
    small = cv2.resize(wide, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    smooth = cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma / shrink), wide.shape[::-1])
    return smooth[margin : margin + rows, margin : margin + cols]


def halved(values: FloatArray) -> FloatArray:
    """The mean of what is known in each 2 x 2 pixels."""
    rows, cols = values.shape
    even = cv2.copyMakeBorder(values.astype(np.float32, copy=False), 0, rows % 2, 0, cols % 2, cv2.BORDER_REPLICATE)
    mean = partial(cv2.resize, dsize=None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    if (known := ~np.isnan(even)).all():
        return mean(even)
    share = mean(known.astype(np.float32))
    return np.asarray(mean(np.where(known, even, 0)) / np.where(share > 0, share, np.nan))


def square(side: int) -> FloatArray:
    return np.ones((side, side), np.uint8)


def disc(radius: int | np.integer) -> FloatArray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * int(radius) + 1,) * 2)


def odd(pixels: float) -> int:
    """A window's side, which needs a middle pixel."""
    return int(pixels) | 1
