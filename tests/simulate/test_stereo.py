import cv2
import numpy as np
import pytest

from reliefkit.simulate import stereo


def test_a_matched_pair_has_the_errors_of_real_stereo(matched, town):
    truth, dsm = matched
    error = dsm - truth
    near_walls = cv2.morphologyEx(town.ndsm, cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8)) > 3
    assert abs(np.nanmedian(error[~near_walls])) < 0.2
    assert np.nanmean(abs(error[near_walls])) > 2 * np.nanmean(abs(error[~near_walls]))
    assert 0.01 < np.isnan(dsm).mean() < 0.5
    assert np.nanmean(error[near_walls & (town.ndsm < 0.5)]) > 0.5  # buildings are fattened


@pytest.mark.parametrize("seed", range(3))
def test_a_roof_is_found_at_its_height_and_in_its_place(seed):
    random = np.random.default_rng(seed)
    height, nothing = np.zeros((160, 160), np.float32), np.zeros((160, 160), bool)
    height[50:100, 60:120] = 12
    grey = random.uniform(0.2, 0.8, height.shape).astype(np.float32)
    fused = stereo.products(stereo.Site(0 * height + 300, height, grey, nothing, nothing, 0.5), random)[-1]
    assert np.nanmedian(fused[55:95, 65:115]) == pytest.approx(312, abs=0.5)
    assert np.argwhere(fused > 308).mean(axis=0) == pytest.approx((74.5, 89.5), abs=3)


def test_fusion_outvotes_a_blunder_and_skips_voids():
    pairs = np.array([[1, 5, np.nan], [90, np.nan, np.nan], [2, 7, np.nan]])[:, None]
    np.testing.assert_array_equal(stereo.fuse(list(pairs)), [[2, 6, np.nan]])
