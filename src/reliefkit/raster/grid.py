"""Where a raster's pixels lie, and how large they are on the ground."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import pyproj
from affine import Affine
from rasterio.crs import CRS

from reliefkit.arrays import FloatArray
from reliefkit.raster.tiling import Shape


@dataclass(frozen=True)
class Grid:
    """`shape` is (rows, cols). With no `crs`, the transform is in metres."""

    shape: Shape
    transform: Affine
    crs: CRS | None = None

    @classmethod
    def north_up(cls, shape: Shape, pixel_size: float) -> Grid:
        """A grid in local metres, with its lower left corner at the origin."""
        return cls(shape, Affine(pixel_size, 0, 0, 0, -pixel_size, shape[0] * pixel_size))

    @property
    def is_georeferenced(self) -> bool:
        # GDAL reports the identity for a file with no geotransform.
        return self.transform != Affine.identity() and not self.transform.is_degenerate

    def ground_steps(self) -> FloatArray:
        """Metres (east, north) covered by one step down a column, and by one along a row, at the centre.

        These are true ground distances: a Web Mercator "metre" is half a metre at 60 degrees of latitude.
        They are NaN if the coordinates are impossible in the CRS.
        """
        row, col = self.shape[0] / 2, self.shape[1] / 2
        points = np.array([self.transform @ at for at in ((col, row), (col, row + 1), (col + 1, row))])
        crs = pyproj.CRS.from_wkt(self.crs.to_wkt(version="WKT2_2019")).to_2d() if self.crs else None
        nominal: FloatArray = (points[1:] - points[0]) * (crs.axis_info[0].unit_conversion_factor if crs else 1)
        if crs is None or crs.geodetic_crs is None or (geod := crs.get_geod()) is None:
            return nominal
        to_angles = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
        degrees = math.degrees(crs.geodetic_crs.axis_info[0].unit_conversion_factor)  # some are in grads
        lon, lat = np.array(to_angles.transform(*points.T)) * degrees
        azimuth, _, metres = geod.inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])
        # In UTM and its like, a metre of the map is taken at its word, so that round sizes stay round.
        if crs.is_projected and np.allclose(metres, np.linalg.norm(nominal, axis=1), rtol=0.005, atol=0):
            return nominal
        return np.stack([metres * np.sin(np.radians(azimuth)), metres * np.cos(np.radians(azimuth))], 1)

    def coarsened(self, step: tuple[float, float], slack: float = 0.01) -> Grid:
        """The grid from the same corner whose pixels are `step` (rows, cols) of these, short by at most `slack`."""
        rows, cols = (max(1, math.ceil(count / by - slack)) for count, by in zip(self.shape, step, strict=True))
        return replace(self, shape=(rows, cols), transform=self.transform @ Affine.scale(step[1], step[0]))
