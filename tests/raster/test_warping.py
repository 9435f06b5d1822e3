import numpy as np
import pyproj
import pytest
from affine import Affine
from rasterio.crs import CRS

from reliefkit.raster.grid import Grid
from reliefkit.raster.location import Location
from reliefkit.raster.tiling import Window
from reliefkit.raster.warping import values_on

UTM = CRS.from_epsg(32633)
TARGET = Grid((60, 70), Affine(10, 0, 500_203.3, 0, -10, 4_999_797.1), UTM)
SOURCES = [
    Grid((40, 40), Affine(30, 0, 500_000, 0, -30, 5_000_000), UTM),
    Grid((400, 400), Affine(3, 0, 500_000, 0, 3, 4_998_800), UTM),
    Grid((150, 150), Affine.translation(499_900, 4_999_900) @ Affine.rotation(20) @ Affine.scale(10, -10), UTM),
    Grid((60, 80), Affine(3e-4, 0, 14.995, 0, -3e-4, 45.157), CRS.from_epsg(4326)),
]


def plane(grid):
    rows, cols = np.indices(grid.shape) + 0.5
    x, y = pyproj.Transformer.from_crs(grid.crs, UTM, always_xy=True).transform(*(grid.transform @ (cols, rows)))
    return (0.3 * (x - 500_000) - 0.2 * (y - 5_000_000))[None].astype("float32")


def warped(values, source, order):
    ours, theirs = (Location.of(grid, grid.ground_steps()) for grid in (source, TARGET))
    return values_on(lambda window: window.cut(values), ours, 1, theirs, order=order)


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("source", SOURCES)
def test_a_plane_stays_a_plane_in_whole_or_in_parts(source, order):
    read, part = warped(plane(source), source, order), Window(7, 9, 30, 41)
    np.testing.assert_allclose(read(Window.whole(TARGET.shape)), plane(TARGET), atol=0.1)
    np.testing.assert_allclose(read(part), part.cut(plane(TARGET)), atol=0.1)


def test_a_void_keeps_its_size_and_does_not_bend_its_edges():
    values = plane(SOURCES[0])
    values[:, 12:16, 12:17] = np.nan
    error = warped(values, SOURCES[0], 3)(Window.whole(TARGET.shape)) - plane(TARGET)
    assert np.isnan(error).sum() == 12 * 15
    assert np.nanmax(abs(error)) < 0.25  # of 9 m from one pixel to the next
