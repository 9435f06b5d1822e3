"""A raster read as a photograph: three colour bands, no fill, and a true pixel size."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.raster.bands import Bands, alpha_band, colour_bands
from reliefkit.raster.collar import Fill, find_fills
from reliefkit.raster.location import Location, locate
from reliefkit.raster.radiometry import Stretch
from reliefkit.raster.reading import Raster
from reliefkit.raster.tiling import Shape, Window

SURVEY_SIDE = 1024


class NotAPhotograph(InputError):
    """The raster holds heights."""


@dataclass(frozen=True)
class Photo:
    """Which bands to read, and what to leave out."""

    raster: Raster
    bands: tuple[int, ...]
    alpha: int | None
    fills: tuple[Fill, ...] = ()

    def read(self, window: Window | None = None, shape: Shape | None = None) -> FloatArray:
        """(3, rows, cols) in the file's own numbers, with NaN for nodata."""
        return self.develop(self.stored(window, shape), window or Window.whole(self.raster.grid.shape))

    def stored(self, window: Window | None, shape: Shape | None) -> FloatArray:
        """The numbers as the file holds them, less what it declares to be nodata."""
        values = self.raster.read_stored(window, self.bands, shape)
        if self.raster.palette:
            values = _look_up(values[0], self.raster.palette)
        if self.alpha:
            np.copyto(values, np.nan, where=self.raster.read(window, [self.alpha], shape) == 0)
        return values

    def develop(self, stored: FloatArray, window: Window) -> FloatArray:
        for fill in self.fills:
            fill.erase(stored, window)
        values = self.raster.scaled(stored, self.bands)
        return values if len(values) == 3 else values.repeat(3, axis=0)


@dataclass(frozen=True)
class Imagery:
    """A photograph, and what a survey of the whole scene found."""

    photo: Photo
    location: Location
    sample: FloatArray
    """The scene, at most `SURVEY_SIDE` pixels a side."""
    stretch: Stretch


def survey(raster: Raster, *, bands: Bands | None = None, pixel_size: float | None = None) -> Imagery:
    location, shape = locate(raster, pixel_size), raster.grid.shape
    alpha = alpha_band(raster)
    photo = Photo(raster, colour_bands(raster, bands, alpha), alpha)
    stored = photo.stored(None, raster.shape_within(SURVEY_SIDE))
    photo = replace(photo, fills=tuple(find_fills(stored, shape, raster.dtype)))
    sample = photo.develop(stored, Window.whole(shape))
    if np.isnan(sample).all():
        raise InputError(f"{raster.name} is all nodata or blank. Check that it covers your area.")
    if bands is None and len(photo.bands) == 1 and _holds_heights(photo, sample[0], max(location.pixel_size)):
        raise NotAPhotograph(
            f"{raster.name} looks like an elevation model, not a photograph. "
            "Pass the orthophoto, or --bands 1 if this really is a grey image."
        )
    return Imagery(photo, location, sample, Stretch.fit(sample))


def amid_data(sample: FloatArray, shape: Shape, reach: int) -> Window:
    """A window in the middle of a raster's valid pixels, found from a (rows, cols) `sample` of it."""
    valid = np.argwhere(~np.isnan(sample))
    middle = valid[abs(valid - valid.mean(axis=0)).sum(axis=1).argmin()] / sample.shape * shape
    row, col = middle.astype(int).tolist()
    return Window(row, col, row, col).grown(reach).overlap(Window.whole(shape))


def _look_up(indices: FloatArray, palette: dict[int, tuple[int, ...]]) -> FloatArray:
    table = np.full((max(palette) + 2, 3), np.nan, np.float32)
    for index, (*colour, opacity) in palette.items():
        table[index] = colour if opacity else np.nan
    return table.T.take(np.nan_to_num(indices, nan=len(table)).astype(int), axis=1, mode="clip")


def _holds_heights(photo: Photo, sample: FloatArray, pixel_size: float) -> bool:
    """Whether one band is a DSM, DTM or nDSM. Its unit is no guide: a vertical CRS gives images metres too."""
    if re.search(r"elevation|height|\b(n?dsm|dtm|dem|chm)\b", photo.raster.names[photo.bands[0] - 1].lower()):
        return True
    if photo.raster.dtype == "uint8" or min(sample.shape) < 32:
        return False
    low, quartile, high = np.nanpercentile(sample, [2, 25, 98])
    fractional = bool(np.nanmax(sample % 1) > 0)
    if low == high or (fractional and np.nanmax(abs(sample)) < 2):  # flat, or reflectance
        return False
    starts_at_the_ground = high < 100 and (low < 0.08 * high or quartile - low < 0.1 * (high - low))
    too_faint_for_a_photograph = high - low < 0.15 * high
    if fractional and (starts_at_the_ground or too_faint_for_a_photograph):
        return True

    # A photograph has grain everywhere, but a surface is mostly smooth. Judge at about half a metre.
    step = min(max(round(0.5 / pixel_size), 1), 8)
    window = amid_data(sample, photo.raster.grid.shape, 512 * step)
    values = photo.read(window, (math.ceil(window.shape[0] / step), math.ceil(window.shape[1] / step)))[0]
    bends = abs(np.diff(values, 2))
    bends = bends[~np.isnan(bends)] / (high - low)
    return bends.size > 0 and bool(np.percentile(bends, 25 if fractional else 50) < 0.0035)
