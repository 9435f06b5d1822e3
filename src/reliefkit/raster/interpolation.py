"""Values between pixels, at exact positions: OpenCV's own warps round them to 1/32 of a pixel."""

from __future__ import annotations

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.raster.filters import interpolate
from reliefkit.raster.tiling import Shape


def sample_affine(values: FloatArray, matrix: FloatArray, shape: Shape, order: int) -> FloatArray:
    """(bands, *shape), where `matrix` takes a pixel's (col, row, 1) to its (col, row) in `values`."""
    rows, cols = np.ogrid[: shape[0], : shape[1]]
    if abs(matrix[0, 1]) * shape[0] + abs(matrix[1, 0]) * shape[1] < 1e-4:
        return sample(values, matrix[1, 1] * rows + matrix[1, 2], matrix[0, 0] * cols + matrix[0, 2], order)
    across, down = (by_col * cols + by_row * rows + start for by_col, by_row, start in matrix)
    return sample(values, down, across, order)


def sample(values: FloatArray, rows: FloatArray, cols: FloatArray, order: int) -> FloatArray:
    """The nearest of the (bands, rows, cols) `values` (`order` 0), or by lines (1) or Catmull-Rom cubics (3).

    The result is NaN where the nearest pixel is, so voids neither grow nor shrink. A column of `rows` with a row
    of `cols` is a grid, which is done an axis at a time.
    """
    nearest = _weighted(values, rows, cols, 0)
    if order == 0 or np.isnan(nearest).all():
        return nearest
    return np.where(np.isnan(nearest), np.nan, _weighted(np.stack(list(map(_extended, values))), rows, cols, order))


def _extended(band: FloatArray) -> FloatArray:
    """With voids filled, and those beside a known pixel by carrying its slope on, so that edges stay true."""
    if not np.isnan(band).any():
        return band
    band = band.copy()
    for lines in (band, band[::-1], band.T, band.T[::-1]):
        np.copyto(lines[2:], 2 * lines[1:-1] - lines[:-2], where=np.isnan(lines[2:]))
    return interpolate(band)


def _weighted(values: FloatArray, rows: FloatArray, cols: FloatArray, order: int) -> FloatArray:
    down, across = _taps(rows, values.shape[1], order), _taps(cols, values.shape[2], order)
    if rows.ndim == 2 and rows.shape[1] == cols.shape[0] == 1:
        lines = sum(values.take(at[:, 0], axis=1) * weight for at, weight in down)
        return np.asarray(sum(np.take(lines, at[0], axis=2) * weight for at, weight in across))
    flat, width = values.reshape(len(values), -1), values.shape[2]
    return np.asarray(
        sum(tall * sum(flat.take(row * width + col, axis=1) * wide for col, wide in across) for row, tall in down)
    )


def _taps(at: FloatArray, length: int, order: int) -> list[tuple[FloatArray, FloatArray]]:
    """The pixels that each position draws on, along one axis, and their weights."""
    first = np.floor(at + (0.5 if order == 0 else 0)).astype(np.intp)
    t: FloatArray = (at - first).astype(np.float32)
    if order == 0:
        weights: list[FloatArray] = [np.ones_like(t)]
    elif order == 1:
        weights = [1 - t, t]
    else:
        first, s = first - 1, 1 - t
        weights = [-t * s * s / 2, s + t * s * (1 - 1.5 * t), t + t * s * (1 - 1.5 * s), -t * t * s / 2]
    return [((first + index).clip(0, length - 1), weight) for index, weight in enumerate(weights)]
