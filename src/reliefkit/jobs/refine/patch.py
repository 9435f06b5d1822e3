"""From a window of heights to what a network is shown. Prediction and training both come through here."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.jobs.refine.flow import INPUT_SPREAD, Frame
from reliefkit.raster.filters import interpolate

MULTIPLE = 16  # of a patch's sides
ALTERNATIVES = 8
DSM_CHANNELS, IMAGE_CHANNELS = 2 + ALTERNATIVES, 4
WILDEST = 300.0  # metres. Something narrow that stands further than this from its surroundings is a void.


@dataclass(frozen=True)
class Patch:
    trend: FloatArray
    frame: Frame
    """Of the heights less the trend."""
    known: BoolArray
    relief: FloatArray
    """The heights less the trend, with voids interpolated."""

    @classmethod
    def of(cls, heights: FloatArray, spread: float = INPUT_SPREAD) -> Patch:
        """From (rows, cols) metres with NaN in voids. A plane added to them changes only the trend."""
        plane = _plane(heights)
        level = (heights - plane).astype(np.float32)
        surroundings = _wide_median(interpolate(level))
        level[abs(level - surroundings) > WILDEST] = np.nan
        # Hills as well as slopes are taken out, or in mountains s would measure little else.
        coarse = cv2.resize(surroundings, None, fx=1 / MULTIPLE, fy=1 / MULTIPLE, interpolation=cv2.INTER_AREA)
        # OpenCV's cubic would leave ripples on a slope, which the network smooths out and the trend puts back.
        hills = cv2.blur(cv2.resize(cv2.GaussianBlur(coarse, (0, 0), 3), heights.shape[::-1]), (MULTIPLE + 1,) * 2)
        return cls.on(plane + hills, level - hills, spread)

    @classmethod
    def on(cls, trend: FloatArray, relief: FloatArray, spread: float = INPUT_SPREAD) -> Patch:
        """From heights that have had their trend taken out."""
        return cls(trend, Frame.of(relief, spread), ~np.isnan(relief), interpolate(relief))

    def normalise(self, heights: FloatArray) -> FloatArray:
        return self.frame.normalise(heights - self.trend).astype(np.float32)

    def restore(self, values: FloatArray) -> FloatArray:
        return self.frame.restore(values) + self.trend

    def channels(self) -> FloatArray:
        """(DSM_CHANNELS, rows, cols): 1 where known, the normalised relief, and filtered alternatives to it."""
        relief = self.frame.normalise(self.relief)
        alternatives = [cv2.medianBlur(relief, 5), cv2.GaussianBlur(relief, (0, 0), 2), _wide_median(relief)]
        alternatives += [cv2.erode(relief, np.ones((side, side), np.uint8)) for side in (5, 13, 41)]
        alternatives += [cv2.dilate(relief, np.ones((side, side), np.uint8)) for side in (5, 13)]
        return np.stack([self.known, relief, *alternatives], dtype=np.float32)


def image_channels(image: FloatArray) -> FloatArray:
    """From (3, rows, cols) in 0 to 1 with NaN: 1 where seen, and the colours in -1 to 1."""
    if not (seen := ~np.isnan(image[0] + image[1] + image[2])).any():
        return np.zeros((IMAGE_CHANNELS, *seen.shape), np.float32)
    return np.concatenate([seen[None], np.where(seen, 2 * image - 1, 0)], dtype=np.float32)


def _plane(heights: FloatArray) -> FloatArray:
    """By least squares, in float64 so that the height above sea level costs no precision."""
    known = ~np.isnan(heights)
    if not known.any():
        return np.zeros(heights.shape)
    rows, cols = np.divmod(np.flatnonzero(known)[:: np.count_nonzero(known) // 4096 | 1], heights.shape[1])
    design = np.column_stack([np.ones(len(rows)), rows - rows.mean(), cols - cols.mean()])
    level, down, across = np.linalg.lstsq(design, heights[rows, cols].astype(float))[0]
    all_rows, all_cols = np.ogrid[: heights.shape[0], : heights.shape[1]]
    return np.asarray(level + down * (all_rows - rows.mean()) + across * (all_cols - cols.mean()))


def _wide_median(values: FloatArray) -> FloatArray:
    """Over about 20 pixels."""
    quarter = cv2.resize(cv2.medianBlur(values, 3), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(cv2.medianBlur(quarter, 5), values.shape[::-1])
