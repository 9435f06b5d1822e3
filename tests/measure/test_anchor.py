import os
import subprocess
import sys

import numpy as np
import pyproj
import pytest
from affine import Affine

import reliefkit
from reliefkit.measure.anchor import fit_control, ground_from_dem
from reliefkit.measure.points import Points
from reliefkit.raster.datums import datum_name
from reliefkit.raster.location import locate
from reliefkit.raster.surface import survey_surface
from reliefkit.raster.tiling import Window
from reliefkit.simulate.scenes import generate

FINE, COARSE = Affine(1.5, 0, 500_000, 0, -1.5, 5_000_000), Affine(30, 0, 500_000, 0, -30, 5_000_000)
WHOLE = Window.whole((400, 400))


@pytest.fixture(scope="module")
def city():
    return generate("city", seed=2, size=400, pixel_size=1.5)


@pytest.fixture(scope="module")
def location(city):
    return locate(reliefkit.Raster.from_array(city.ndsm, FINE, "EPSG:32633"), None)


def reader(values):
    return lambda window: window.cut(values)[None].astype("float32")


def cell_means(values):
    return values.reshape(20, 20, 20, 20).mean(axis=(1, 3))


def dem_of(values):
    return [survey_surface(reliefkit.Raster.from_array(cell_means(values), COARSE, "EPSG:32633"))]


@pytest.mark.parametrize("kind", ["terrain", "surface"])
def test_either_kind_of_dem_gives_the_ground(city, location, kind):
    dem = dem_of(city.dtm + city.ndsm * (kind == "surface"))
    ground, found = ground_from_dem(dem, None, reader(city.ndsm), location)
    assert found == kind
    assert np.sqrt(np.mean((ground(WHOLE)[0] - city.dtm) ** 2)) < 0.25 * city.ndsm.mean()


def test_each_cell_of_a_surface_model_keeps_its_mean(city, location):
    estimate, surface = 0.6 * city.ndsm, city.dtm + city.ndsm
    ground, _ = ground_from_dem(dem_of(surface), "surface", reader(estimate), location)
    assert abs(cell_means(ground(WHOLE)[0] + estimate - surface))[1:-1, 1:-1].mean() < 0.15


def test_an_even_forest_does_not_tell_the_kind(city, location):
    canopy = 20 + np.random.default_rng(0).normal(0, 1, city.ndsm.shape)
    with pytest.raises(reliefkit.InputError, match="--dem-kind"):
        ground_from_dem(dem_of(city.dtm + 20), None, reader(canopy), location)


def test_control_points_fit_offset_tilt_and_scale_past_a_blunder(city, location):
    rows, cols = np.random.default_rng(0).integers(400, size=(2, 40))
    tilted = city.dtm + 7 + 0.003 * 1.5 * np.arange(400)
    heights = (tilted + 1.3 * city.ndsm)[rows, cols]
    heights[0] += 40
    points = Points(list(map(str, range(40))), rows + 0.5, cols + 0.5, heights)
    anchor, report = fit_control(points, reader(city.dtm), reader(city.ndsm), reader(0 * city.ndsm + 1), location)
    assert (anchor.scale, report["tilt_east_m_per_km"]) == pytest.approx((1.3, 3), abs=0.02)
    np.testing.assert_allclose(anchor.ground(WHOLE)[0], tilted, atol=0.03)
    assert [point["used"] for point in report["points"]] == [False] + [True] * 39
    assert report["points"][0]["residual_m"] == pytest.approx(-40, abs=0.1)


def test_one_point_gives_only_an_offset(city, location):
    point = Points(["a"], np.array([9.5]), np.array([9.5]), np.array([city.dtm[9, 9] + city.ndsm[9, 9] + 4]))
    anchor, _ = fit_control(point, reader(city.dtm), reader(city.ndsm), reader(city.ndsm), location)
    assert anchor.scale == pytest.approx(1)
    np.testing.assert_allclose(anchor.ground(WHOLE)[0], city.dtm + 4, atol=0.01)


def test_height_writes_absolute_layers_on_the_dems_datum(write, town, tmp_path):
    dem = write(
        np.full((8, 8), 250, "float32"),
        "dem.tif",
        transform=Affine.translation(-30, 30) @ COARSE,
        crs="EPSG:32633+3855",
    )
    result = reliefkit.height(write(town.image), tmp_path / "out", dem=dem, dem_kind="terrain")
    assert result.report["figures"]["dem_kind"] == "terrain"
    np.testing.assert_array_equal(np.asarray(result.dsm), 250 + np.asarray(result.ndsm))
    assert {datum_name(layer.grid.crs) for layer in (result.dsm, result.dtm)} == {"EGM2008 geoid"}

    (tmp_path / "gcps.csv").write_text("x;y;z\n500080,2;4999920,1;300,5\n")
    controlled = reliefkit.height(write(town.image), tmp_path / "gcps", gcps=tmp_path / "gcps.csv")
    assert np.asarray(controlled.dsm)[159, 160] == pytest.approx(300.5, abs=0.5)


def test_gnss_points_are_brought_onto_a_geoid(write, town, tmp_path):
    # PROJ finds a grid by its name. This one has the geoid 40 m above the ellipsoid.
    around = {"transform": Affine(1, 0, 12, 0, -1, 48), "crs": "EPSG:4326"}
    grid = write(np.full((6, 6), 40, "float32"), "grids/us_nga_egm96_15.tif", names=["geoid_undulation"], **around)
    lon, lat = pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform(500_080.2, 4_999_920.1)
    (points := tmp_path / "gnss.csv").write_text(f"lon,lat,h\n{lon},{lat},300.5\n")
    words = ["height", write(town.image), "--model", "fast", "--gcps", points, "-o", tmp_path / "out"]
    words += ["--points-crs", "EPSG:4979", "--datum", "EPSG:5773"]
    environment = os.environ | {"PROJ_USER_WRITABLE_DIRECTORY": str(grid.parent)}
    subprocess.run([sys.executable, "-m", "reliefkit", *words], env=environment, check=True)
    dsm = reliefkit.Raster.open(tmp_path / "out/dsm.tif")
    assert datum_name(dsm.grid.crs) == "EGM96 geoid"
    assert np.asarray(dsm)[159, 160] == pytest.approx(260.5, abs=0.5)
