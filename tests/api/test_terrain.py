import numpy as np
import pytest
from affine import Affine

import reliefkit
from reliefkit.measure import terrain
from reliefkit.raster.classes import Cover
from reliefkit.raster.datums import datum_name, vertical_unit
from reliefkit.simulate.scenes import generate

METRE = Affine(1, 0, 500_000, 0, -1, 5_000_000)
ROWS, COLS = np.indices((300, 300), np.float32)


def dtm_of(path, **options):
    return np.asarray(reliefkit.terrain(path, path.with_suffix(""), **options).dtm)


def rmse(error):
    return np.sqrt(np.nanmean(error**2))


def test_a_town_comes_off_its_ground(write, town, tmp_path):
    result = reliefkit.terrain(write(town.dtm + town.ndsm), tmp_path / "out")
    dtm, ndsm = np.asarray(result.dtm), np.asarray(result.ndsm)
    assert rmse(dtm - town.dtm) < 0.3
    np.testing.assert_allclose(dtm + ndsm, town.dtm + town.ndsm, atol=0.01)


def test_a_steep_forest_is_seen_through_its_gaps(write):
    random, ground = np.random.default_rng(0), 900 + 0.7 * COLS + 12 * np.sin(ROWS / 35)
    canopy = np.where(random.random(ground.shape) < 0.02, 0, random.uniform(8, 25, ground.shape))
    assert rmse(dtm_of(write((ground + canopy).astype("float32"), transform=METRE)) - ground) < 1


@pytest.mark.parametrize("side", [20, 90, 220])
def test_a_roof_of_any_width_is_removed_and_leaves_no_cone(write, side):
    ground = 50 + 0.03 * COLS
    roof = (abs(ROWS - 150) < side / 2) & (abs(COLS - 150) < side / 2)
    error = dtm_of(write(np.where(roof, ground[roof].max() + 6, ground), transform=METRE)) - ground
    assert abs(error).max() < 1


def test_a_ridge_is_not_shaved(write):
    ridge = 100 + np.maximum(40 - 0.6 * np.hypot(COLS - 150, 4), 0)
    assert abs(dtm_of(write(ridge, transform=METRE)) - ridge).max() < 1  # of 38 m


def test_the_peaks_of_a_coarse_dem_are_no_roofs(write):
    peaks = 3000 + 400 * abs(np.sin(ROWS / 9) * np.sin(COLS / 7)) ** 3
    assert abs(dtm_of(write(peaks, transform=METRE @ Affine.scale(30))) - peaks).max() < 0.1


def test_a_blunder_below_open_ground_leaves_no_pit(write):
    dsm = np.full(ROWS.shape, 40, "float32")
    dsm[100:103, 100:103] = 5
    assert abs(dtm_of(write(dsm, transform=METRE)) - 40).max() < 0.1


def test_land_cover_settles_what_shape_cannot(write):
    dome = np.maximum(8 - ((ROWS - 150) ** 2 + (COLS - 150) ** 2) / 400, 0)
    dsm = write(100 + dome, transform=METRE)
    cover = write(np.where(dome > 0, Cover.BUILDING, Cover.GROUND).astype("uint8"), "cover.tif", transform=METRE)
    assert dtm_of(dsm).max() > 107
    assert dtm_of(dsm, classes=cover, overwrite=True).max() < 100.3


def test_foreign_class_ids_are_refused(write):
    with pytest.raises(reliefkit.InputError, match="3 building"):
        dtm_of(write(100 + COLS), classes=write(np.full(ROWS.shape, 40, "uint8"), "worldcover.tif"))


def test_windows_leave_no_seams(write, monkeypatch):
    town = generate("town", seed=5, size=500, pixel_size=1)
    path = write(town.dtm + town.ndsm, transform=METRE)
    whole = dtm_of(path)
    monkeypatch.setattr(terrain, "WINDOW", 190)
    monkeypatch.setattr(terrain, "OVERLAP", 90)
    assert rmse(dtm_of(path, overwrite=True) - whole) < 0.1


def test_feet_scaled_integers_and_untagged_fill_give_the_same_ground(write, town):
    dsm = town.dtm + town.ndsm
    dsm[:30] = np.nan
    clean = dtm_of(write(dsm, "clean.tif"))
    feet = write(np.nan_to_num(dsm / 0.3048, nan=-9999), "feet.tif")
    assert np.isnan(clean[:30]).all()
    np.testing.assert_allclose(dtm_of(feet, z_unit="ft"), clean, atol=0.05)


def test_a_vertical_datum_in_feet_is_carried_in_metres(write, town, tmp_path):
    transform = Affine(2, 0, 6_000_000, 0, -2, 2_000_000)
    result = reliefkit.terrain(
        write(town.dtm * 3937 / 1200, crs="EPSG:2227+6360", transform=transform), tmp_path / "out"
    )
    assert datum_name(result.dtm.grid.crs) == "North American Vertical Datum 1988"
    assert vertical_unit(result.dtm.grid.crs) == 1
    assert rmse(np.asarray(result.dtm) - town.dtm) < 0.1


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 2), (513, 7)])
def test_any_size(write, shape):
    np.testing.assert_array_equal(dtm_of(write(np.full(shape, 12.5, "float32"))), np.full(shape, 12.5))
