"""The shipped model, end to end, on simulated stereo."""

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine

import reliefkit
from reliefkit import InputError, OutputError, Raster
from reliefkit.jobs.refine.model import RefineModel
from reliefkit.jobs.refine.patch import Patch
from reliefkit.jobs.refine.predict import InputRecipe
from reliefkit.jobs.refine.sampling import Network
from reliefkit.measure.calibration import Calibration
from reliefkit.measure.metrics import coverage, modal_offset, sharpness
from reliefkit.simulate.scenes import generate


def placed(values, pixel_size=0.5):
    return Raster.from_array(values, Affine(pixel_size, 0, 5e5, 0, -pixel_size, 5e6), "EPSG:32633")


def rmse(error):
    return np.sqrt(np.nanmean(error**2))


@pytest.fixture
def refined(tmp_path):
    def run(values, pixel_size=0.5, **options):
        return np.asarray(reliefkit.refine(placed(values, pixel_size), tmp_path / "out", overwrite=True, **options).dsm)

    return run


@pytest.fixture(scope="module")
def plain(matched, tmp_path_factory):
    return reliefkit.refine(placed(matched[1]), tmp_path_factory.mktemp("plain"))


@pytest.fixture
def echo(monkeypatch):
    """In place of the network, one that returns its DSM, to test what surrounds it."""

    def load(model, device):
        network = Network(lambda x, t, frame, dsm, image: np.concatenate([dsm[:, 1:2], 0 * x], axis=1))
        return RefineModel(model, network, InputRecipe.model_validate(model.manifest.input), Calibration())

    monkeypatch.setattr(RefineModel, "load", load)


def test_it_beats_the_input_and_keeps_the_level(plain, matched):
    (truth, dsm), result = matched, np.asarray(plain.dsm)
    assert rmse(result - truth + 0 * dsm) < 0.95 * rmse(dsm - truth)
    assert abs(modal_offset(result - dsm)) < 0.15


def test_it_beats_the_best_filter(plain, matched):
    (truth, dsm), result = matched, np.asarray(plain.dsm)
    where_matched, complete = 0 * dsm, np.where(np.isnan(dsm), np.nan_to_num(result, nan=truth.mean()), dsm)
    filters = [dsm, cv2.medianBlur(complete, 5), *(cv2.GaussianBlur(complete, (0, 0), sigma) for sigma in (1, 2))]
    assert rmse(result - truth + where_matched) < 0.98 * min(rmse(other - truth + where_matched) for other in filters)


def test_the_layers(plain, matched):
    assert {path.name for path in plain.folder.iterdir()} == {
        "dsm.tif",
        "sigma.tif",
        "filled.tif",
        "preview.png",
        "report.json",
    }
    filled = np.asarray(plain.filled)
    assert ((filled == 0) == np.isfinite(matched[1])).all()
    assert (np.isnan(filled) == np.isnan(plain.dsm)).all() and (np.isnan(filled) == np.isnan(plain.sigma)).all()
    assert plain.report["figures"]["filled_share"] == pytest.approx((filled == 1).mean(), abs=1e-4)
    assert np.asarray(plain.sigma)[filled == 1].mean() > np.asarray(plain.sigma)[filled == 0].mean()
    with rasterio.open(plain.dsm.path) as file:
        assert (file.units, file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"]) == (("m",), "COG")
    assert plain.dsm.grid == placed(matched[1]).grid


def test_height_above_the_sea_and_slope_change_nothing_else(plain, matched, refined):
    hillside = 2000 + 0.3 * np.arange(320, dtype=np.float32)
    np.testing.assert_allclose(refined(matched[1] + hillside) - hillside, plain.dsm, atol=0.05)


# The finer scene is mostly a few solid crowns, which look like a matcher's and are reshaped.
@pytest.mark.parametrize(("pixel_size", "limit"), [(0.1, 0.4), (0.5, 0.25)])
def test_a_clean_dsm_comes_back_nearly_unchanged(pixel_size, limit, refined):
    scene = generate("town", seed=4, size=400, pixel_size=pixel_size)
    assert abs(refined(scene.dtm + scene.ndsm, pixel_size) - scene.dtm - scene.ndsm).mean() < limit


@pytest.mark.parametrize(("steps", "peak"), [(1, 0.25), (4, 1)])
def test_flat_ground_stays_flat(steps, peak, refined):
    error = refined(np.full((100, 100), 250, np.float32), steps=steps) - 250
    assert rmse(error) < 0.15 and abs(error).max() < peak


@pytest.mark.parametrize("mode", ["plain", "image", "steps"])
def test_no_building_is_erased_or_invented(mode, refined):
    roofs = np.zeros((256, 256), np.float32)
    roofs[30:44, 30:46], roofs[30:70, 120:190], roofs[150:180, 40:70] = 3, 9, 80
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 1.5, roofs.shape).astype(np.float32), (0, 0), 1.2)
    dsm = 100 + roofs + noise
    dsm[150:190, 150:190] = np.nan
    # The image shows a building in the open, and none of the real ones.
    image = np.full((3, 256, 256), 110, np.uint8)
    image[:, 200:240, 60:110], image[:, 190:200, 60:110] = 220, 25
    result = refined(dsm, **{"plain": {}, "image": {"image": placed(image)}, "steps": {"steps": 4}}[mode]) - 100
    # The shed is as low as a bush, and may lose some height when an image denies it or a sample roughens it.
    assert np.median(result[roofs == 3]) == pytest.approx(3, abs=0.5 if mode == "plain" else 1.3)
    for height in (9, 80):
        assert np.median(result[roofs == height]) == pytest.approx(height, abs=0.5, rel=0.02)
    assert abs(result[cv2.dilate(roofs, np.ones((9, 9), np.uint8)) == 0]).max() < 2


def test_a_bare_hillside_gets_no_ripples():
    rows, cols = np.indices((256, 256), np.float32)
    trend = Patch.of(200 - 0.004 * ((rows - 128) ** 2 + (cols - 128) ** 2)).trend
    assert abs(np.diff(trend[64:192, 64:192], 2)).max() < 0.01


def test_an_image_helps(plain, matched, town, refined):
    assert rmse(refined(matched[1], image=placed(town.image)) - matched[0]) < rmse(np.asarray(plain.dsm) - matched[0])


def test_a_poor_image_does_no_harm(plain, matched, town, refined):
    (truth, dsm), image = matched, town.image
    alone = rmse(np.asarray(plain.dsm) - truth)
    for poor in (np.roll(image, (3, -2), (1, 2)), image[1], image[[1, 0, 2]]):
        assert rmse(refined(dsm, image=placed(poor)) - truth) < 1.02 * alone


def test_steps_sharpen_and_samples_spread(plain, matched, tmp_path):
    truth, dsm = matched
    one = reliefkit.refine(placed(dsm), tmp_path / "one", steps=6)
    several = reliefkit.refine(placed(dsm), tmp_path / "several", samples=3)
    assert sharpness(np.asarray(one.dsm), truth) > sharpness(np.asarray(plain.dsm), truth)
    assert one.spread is None and np.nanmean(several.spread) > 0.05


def test_sigma_is_calibrated_in_every_mode(matched, tmp_path):
    for options in ({}, {"steps": 6}, {"samples": 3}):
        result = reliefkit.refine(placed(matched[1]), tmp_path, overwrite=True, **options)
        error, sigma = np.asarray(result.dsm) - matched[0], np.asarray(result.sigma)
        assert coverage(error[np.isfinite(error)], sigma[np.isfinite(error)]) == pytest.approx(0.9, abs=0.08)


@pytest.mark.parametrize("steps", [1, 3])
def test_overlapping_files_agree_so_windows_leave_no_seams(steps, matched, tmp_path):
    wide = np.hstack([matched[1], matched[1][:, ::-1], matched[1]])[:200]
    whole = reliefkit.refine(placed(wide), tmp_path / "whole", steps=steps)
    part = Raster.from_array(wide[:, 320:640], Affine(0.5, 0, 5e5 + 160, 0, -0.5, 5e6), "EPSG:32633")
    apart = np.asarray(reliefkit.refine(part, tmp_path / "part", steps=steps).dsm) - np.asarray(whole.dsm)[:, 320:640]
    assert np.nanmean(abs(apart[:, 100:220])) < 0.15


def test_voids_are_filled_but_not_the_outside_or_a_huge_hole(echo, tmp_path):
    rows, cols = np.indices((600, 700))
    outside, lake = (rows + cols < 200) | (cols > 690), (abs(rows - 300) < 60) & (abs(cols - 400) < 60)
    small = ((abs(rows - 500) < 20) & (abs(cols - 100) < 30)) | ((rows < 9) & (abs(cols - 400) < 9))
    result = reliefkit.refine(placed(np.where(outside | lake | small, np.nan, 50 + 0.1 * cols)), tmp_path)
    np.testing.assert_allclose(result.dsm, np.where(outside | lake, np.nan, 50 + 0.1 * cols), atol=0.01)
    assert ((np.asarray(result.filled) == 1) == small).all()


def test_a_drone_dsm_keeps_its_outline(echo, tmp_path):
    rows, cols = np.indices((700, 700))
    outside, hole = rows + cols < 333, np.hypot(rows - 400, cols - 400) < 40
    result = reliefkit.refine(placed(np.where(outside | hole, np.nan, 50.0), 0.04), tmp_path)
    np.testing.assert_allclose(result.dsm, np.where(outside, np.nan, 50), atol=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (3, 2), (513, 600)])
@pytest.mark.parametrize("pixel_size", [(0.02, 0.02), (0.5, 0.5), (0.4, 0.9), (2, 2)])
def test_any_size_comes_back_on_its_own_grid(shape, pixel_size, echo, tmp_path):
    dsm = np.random.default_rng(0).uniform(70, 71, shape)
    dsm[1::7, 1::5] = np.nan
    raster = Raster.from_array(dsm, Affine.scale(*pixel_size))
    result = np.asarray(reliefkit.refine(raster, tmp_path).dsm)
    np.testing.assert_allclose(result[np.isfinite(dsm)], dsm[np.isfinite(dsm)], atol=0.005)


def test_another_resolution(echo, matched, tmp_path):
    result = reliefkit.refine(placed(matched[0]), tmp_path, resolution=2)
    assert abs(np.asarray(result.dsm) - matched[0].reshape(80, 4, 80, 4).mean(axis=(1, 3))).mean() < 0.3


def test_a_folder_of_images_is_matched_by_footprint(echo, matched, town, write, tmp_path):
    elsewhere = Affine(0.5, 0, 6e5, 0, -0.5, 5e6)
    dsms = [write(matched[1], "in/a.tif"), write(matched[1], "in/b.tif", transform=elsewhere)]
    write(town.image, "in/2.tif"), write(town.image, "in/1.tif", transform=elsewhere)
    results = reliefkit.refine(dsms, tmp_path / "out", image=tmp_path / "in")
    assert [[image["name"] for image in r.report["inputs"]["images"]] for r in results] == [["2.tif"], ["1.tif"]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": 0}, "--steps is 0"),
        ({"samples": 10**6}, "Pass 1 to 1000"),
        ({"steps": 1, "samples": 4}, "would all be the same"),
        ({"pixel_size": 30}, "too coarse"),
        ({"bands": "1"}, "no image"),
        ({"image": Raster.from_array(np.ones((3, 9, 9), "uint8"), Affine.scale(2))}, "No usable image overlaps"),
    ],
)
def test_a_wrong_option_gets_one_line_and_leaves_nothing(options, cause, echo, matched, tmp_path):
    with pytest.raises(InputError, match=cause):
        reliefkit.refine(placed(matched[1]), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_an_input_called_dsm_is_never_overwritten(echo, matched, write, tmp_path):
    with pytest.raises(OutputError, match="is an input"):
        reliefkit.refine(write(matched[1], "dsm.tif"), tmp_path, overwrite=True)
