"""A product read as a scene: reflectance on pixels of about 10 m, with NaN wherever the ground was not seen."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.errors import InputError
from reliefkit.jobs.landslides.features import BANDS, PIXEL_SIZE
from reliefkit.jobs.landslides.metadata import FULL_SCALE
from reliefkit.jobs.landslides.offset import Offset, decide
from reliefkit.jobs.landslides.sentinel2 import SCL, Product
from reliefkit.raster.filters import disc, square
from reliefkit.raster.location import SLACK, Location, locate
from reliefkit.raster.reading import Raster
from reliefkit.raster.resampling import Reader, padded
from reliefkit.raster.tiling import Shape, Window
from reliefkit.raster.warping import labels_on, values_on

COARSEST = 20.0  # metres
SURVEY_SIDE = 640
CLOUD, HIDDEN = (8, 9), (0, 1, 3, 6, 11)  # in SCL. The others are nodata, defective, cloud shadow, water and snow.
CLOUD_BLUE = 3000  # reflectance times 10,000
CLOUD_WIDTH, FRINGE, MARGIN = 7, 10, 5  # pixels


@dataclass(frozen=True)
class Scene:
    product: Product
    location: Location
    working: Location
    """Where the network runs: the scene's own pixels, if they are near 10 m."""
    gain: float
    offset: Offset | None
    """None for a picture, whose values are not reflectance."""
    sample: FloatArray
    """Red, green and blue over the whole scene, at most `SURVEY_SIDE` pixels a side."""

    def check_shows_slides(self) -> None:
        if (size := max(self.location.pixel_size)) > COARSEST * SLACK:
            raise InputError(
                f"{self.product.name} has {size:.3g} m pixels, too coarse to show landslides. "
                f"Use the 10 m bands, or pass --pixel-size if the file is wrong about it."
            )

    def read(self, window: Window) -> FloatArray:
        """`BANDS` on the working grid. One that the scene lacks is NaN."""
        bands, area = self.product.bands, window.grown(CLOUD_WIDTH + FRINGE + MARGIN)
        values = np.full((len(BANDS), *area.shape), np.nan, np.float32)
        for raster, names in _by_file(self.product, BANDS).items():
            values[[BANDS.index(name) for name in names]] = self._on_working_grid(raster, names)(area)
        hidden = np.isnan(values[:3]).any(axis=0)
        if self.offset:
            values = values * np.float32(self.gain) - np.float32(self.offset.value)
        if SCL in bands:
            raster, number = bands[SCL]
            classes = labels_on(raster, self.working, self.location.grid, number)(area)[0]
            hidden, cloud = hidden | np.isin(classes, HIDDEN), np.isin(classes, CLOUD)
        else:
            cloud = _thick_cloud(values) if self.offset else np.zeros_like(hidden)
        if self.offset and cloud.any():
            hidden |= _fringe(cloud, values)
        values[:, hidden | cloud] = np.nan
        return window.cut(values, area)

    def colours(self, window: Window, shape: Shape) -> FloatArray:
        """Red, green and blue as they are stored, cloud and all, picked to fill `shape`."""
        bands = self.product.bands
        return np.concatenate([_read(self.product, bands[name].raster, [name], window, shape) for name in BANDS[:3]])

    def _on_working_grid(self, raster: Raster, names: list[str]) -> Reader:
        def read(window: Window) -> FloatArray:
            return _read(self.product, raster, names, window, None)

        if raster.grid == self.product.red.grid:
            if self.working == self.location:
                return padded(read, raster.grid.shape, len(names))
            return values_on(read, self.location, len(names), self.working)
        return values_on(read, locate(raster, None), len(names), self.working)


def survey_scene(product: Product, *, pixel_size: float | None = None, offset: float | None = None) -> Scene:
    location = locate(product.red, pixel_size)
    near = all(0.8 * PIXEL_SIZE <= size <= 1.25 * PIXEL_SIZE for size in location.pixel_size)
    shape, sample = product.red.shape_within(SURVEY_SIDE), dict[str, FloatArray]()
    for raster, names in _by_file(product, [name for name in product.bands if name != SCL]).items():
        sample |= dict(zip(names, _read(product, raster, names, None, shape), strict=True))
    colours = np.stack([sample[band] for band in BANDS[:3]])
    if not (seen := ~np.isnan(colours).any(axis=0)).any():
        raise InputError(f"{product.name} is all nodata or blank. Check that it covers your area.")
    gain, decided = FULL_SCALE if np.median(colours[:, seen]) < 2 else 1.0, None
    if product.red.dtype != "uint8" and (gain > 1 or colours[:, seen].max() > 255):
        # A file's own scale and offset have been applied in reading it.
        declared = 0.0 if product.red.offsets.any() else product.offset
        filled = {name: gain * np.nan_to_num(values[seen], nan=FULL_SCALE) for name, values in sample.items()}
        decided = decide(product.name, filled, declared, offset)
    elif offset:
        raise InputError(f"{product.name} is an 8-bit picture, which has no offset. Leave out --offset.")
    return Scene(product, location, location if near else location.at(PIXEL_SIZE), gain, decided, colours)


def _by_file(product: Product, wanted: Iterable[str]) -> dict[Raster, list[str]]:
    files = defaultdict(list)
    for name in wanted:
        if name in product.bands:
            files[product.bands[name].raster].append(name)
    return files


def _read(product: Product, raster: Raster, names: list[str], window: Window | None, shape: Shape | None) -> FloatArray:
    numbers = [product.bands[name].number for name in names]
    stored = raster.read_stored(window, numbers, shape)
    # Sentinel-2 marks nodata by zero, and rarely declares it. So does a picture's black collar.
    stored[:, ~stored.any(axis=0)] = np.nan
    if product.alpha:
        stored[:, raster.read(window, [product.alpha.number], shape)[0] == 0] = np.nan
    return raster.scaled(stored, numbers)


def _white(reflectance: FloatArray, least_blue: float) -> BoolArray:
    red, _, blue = reflectance[:3]
    return np.asarray((blue > least_blue) & (red < 1.15 * blue))


def _thick_cloud(reflectance: FloatArray) -> BoolArray:
    """Or snow: wide, white, and brighter than rock. The network is trained to pass over thinner cloud."""
    white = _white(reflectance, CLOUD_BLUE).view(np.uint8)
    return np.asarray(cv2.morphologyEx(white, cv2.MORPH_OPEN, square(CLOUD_WIDTH)) > 0)


def _fringe(cloud: BoolArray, reflectance: FloatArray) -> BoolArray:
    """With its core hidden, a cloud's thin edge is a bright streak, and would pass for a scar."""
    near = cv2.dilate(cloud.view(np.uint8), square(2 * FRINGE + 1)) > 0
    thin = near & _white(reflectance, CLOUD_BLUE / 2)
    return np.asarray(cv2.dilate(thin.view(np.uint8), disc(MARGIN)) > 0)
