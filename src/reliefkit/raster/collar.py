"""Fill that a file does not declare as nodata."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.raster.tiling import Shape, Window

_SENTINELS = (-99999, -32768, -32767, -9999, 32767, 65535)
_COLOURS = (0, 255, 65535)


@dataclass(frozen=True)
class Fill:
    """`value`, in every band, is nodata inside `region`: a coarse mask over a raster of `shape`."""

    value: float
    region: BoolArray
    shape: Shape

    def erase(self, values: FloatArray, window: Window) -> None:
        """Set the fill to NaN in `values`, which are spread evenly over `window`."""
        found = values[0] == self.value
        if not found.any():
            return
        rows, cols = (
            ((start + (np.arange(count) + 0.5) * (stop - start) / count) * coarse / fine).astype(int)
            for (start, stop), count, coarse, fine in zip(
                window.ranges, values.shape[1:], self.region.shape, self.shape, strict=True
            )
        )
        np.copyto(values, np.nan, where=self.region[rows][:, cols] & (values == self.value).all(axis=0))


def find_fills(sample: FloatArray, shape: Shape, dtype: str) -> list[Fill]:
    """The undeclared fills in a (bands, rows, cols) `sample` of a raster of `shape`.

    A sentinel far outside the other values is fill wherever it is. Black and white are fill only as a
    collar or a large gap, because shadows and roofs reach them too.
    """
    ordinary = sample[~np.isin(sample, _SENTINELS) & ~np.isnan(sample)]
    largest = abs(ordinary).max(initial=0)
    fills = []
    for value in sorted({*_SENTINELS, *_COLOURS}):
        if np.array(value).astype(dtype) != value:
            continue
        if value in _SENTINELS and (abs(value) > 2 * largest or value < 0 <= ordinary.min()):
            fills.append(Fill(value, np.ones((1, 1), bool), shape))
        elif value == 0 or (value in _COLOURS and value >= largest):
            region = _collar((sample == value).all(axis=0), needs_corner=value > 0)
            if region.any():
                fills.append(Fill(value, region, shape))
    return fills


def _collar(filled: BoolArray, *, needs_corner: bool) -> BoolArray:
    if not filled.any():
        return filled
    count, labels, stats, _ = cv2.connectedComponentsWithStats(filled.astype(np.uint8))
    edge = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    along_edge = np.bincount(edge, minlength=count) / len(edge)
    if needs_corner:
        is_collar = (along_edge > 0.1) & np.isin(np.arange(count), labels[[0, 0, -1, -1], [0, -1, 0, -1]])
    else:
        is_collar = (along_edge > 0.025) | (stats[:, cv2.CC_STAT_AREA] > 0.01 * filled.size)
    is_collar[0] = False
    # Grown, to take in the collar's pixels that the sample skipped.
    return cv2.dilate(is_collar[labels.astype(int)].astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
