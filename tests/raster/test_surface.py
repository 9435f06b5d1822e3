import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.transform import from_bounds, xy
from rasterio.warp import transform, transform_bounds

from reliefkit import InputError, Raster
from reliefkit.raster.datums import vertical_unit
from reliefkit.raster.grid import Grid
from reliefkit.raster.imagery import survey
from reliefkit.raster.location import Location
from reliefkit.raster.surface import survey_surface
from reliefkit.raster.tiling import Window
from reliefkit.raster.warping import images_on, shared_ground

US_FOOT = 1200 / 3937
STATE_PLANE = {"transform": Affine(1.6, 0, 1e6, 0, -1.6, 2e5)}


@pytest.fixture(scope="module")
def dsm(town):
    return town.dtm + town.ndsm + 300


def heights(path, **options):
    with Raster.open(path) as raster:
        return survey_surface(raster, **options).read()[0]


def described(path, **properties):
    with rasterio.open(path, "r+") as file:
        for name, value in properties.items():
            setattr(file, name, (value,))
    return path


@pytest.mark.parametrize(("unit", "metres"), [("metre", 1), ("ft", 0.3048), ("US survey foot", US_FOOT), ("cm", 0.01)])
def test_a_band_unit_is_converted(unit, metres, dsm, write):
    np.testing.assert_allclose(heights(described(write(dsm / metres), units=unit)), dsm, atol=1e-4)


def test_scaled_integers(dsm, write):
    path = described(write(np.round((dsm - 100) * 20).astype("uint16")), scales=0.05, offsets=100)
    np.testing.assert_allclose(heights(path), dsm, atol=0.03)


def test_a_vertical_crs_in_feet_is_converted(dsm, write):
    surface = survey_surface(Raster.open(write(dsm / US_FOOT, crs="EPSG:2263+6360", **STATE_PLANE)))
    np.testing.assert_allclose(surface.read()[0], dsm, atol=1e-4)
    assert vertical_unit(surface.location.grid.crs) == 1


def test_a_map_in_feet_does_not_say_what_its_heights_are_in(dsm, write):
    path = write(dsm / US_FOOT, crs="EPSG:2263", **STATE_PLANE)
    with pytest.raises(InputError, match="--z-unit"):
        heights(path)
    np.testing.assert_allclose(heights(path, z_unit="us-ft"), dsm, atol=1e-4)


@pytest.mark.parametrize("fill", [0, -999, -9999, -32767, -32768, -3.4e38, np.inf])
def test_untagged_fill_is_a_void(fill, dsm, write):
    void = np.random.default_rng(0).random(dsm.shape) < 0.1
    void[:, :200] = True
    assert (np.isnan(heights(write(np.where(void, np.float32(fill), dsm)))) == void).all()


def test_ground_at_zero_is_no_void(town, write):
    tower = np.zeros((100, 100), np.float32)
    tower[40:60, 40:60] = 60
    for surface in (town.ndsm, tower, 0 * tower):
        assert np.isfinite(heights(write(surface))).all()


def test_pictures_are_refused(town, write):
    grain = np.random.default_rng(0).normal(0, 12, town.ndsm.shape)
    for picture in (town.image, town.image[0], (8.0 * town.image[0] + 100 + grain).astype("uint16")):
        with pytest.raises(InputError, match="looks like a picture"):
            heights(write(picture))


@pytest.mark.parametrize(
    ("crs", "fineness"), [("EPSG:32633", 1), ("EPSG:32632", 3), ("EPSG:4326", 1), ("EPSG:3857", 0.7)]
)
def test_an_image_on_another_grid_lands_within_a_tenth_of_a_pixel(crs, fineness, write):
    grid = Grid((100, 120), Affine(0.5, 0, 5e5, 0, -0.5, 5e6), CRS.from_epsg(32633))
    side = round(200 * fineness)
    placed = from_bounds(*transform_bounds(grid.crs, crs, 5e5 - 20, 5e6 - 70, 5e5 + 80, 5e6 + 20), side, side)
    east, north = np.array(transform(crs, grid.crs, *xy(placed, *np.indices((side, side)).reshape(2, -1))))

    def pattern(east, north):
        return np.stack([2 + np.sin((east - 5e5) / 3) * np.cos((north - 5e6) / 3)] * 3).astype(np.float32)

    imagery = survey(Raster.open(write(pattern(east, north).reshape(3, side, side), crs=crs, transform=placed)))
    expected = pattern(*np.array(xy(grid.transform, *np.indices(grid.shape).reshape(2, -1)))).reshape(3, *grid.shape)
    assert shared_ground(imagery.location.grid, grid) == pytest.approx(1)
    np.testing.assert_allclose(
        images_on([imagery], Location.of(grid, grid.ground_steps()))(Window.whole(grid.shape)),
        imagery.stretch(expected),
        atol=0.012,
    )
