import numpy as np
import pytest

from reliefkit.measure import metrics


def test_height_errors_skip_nodata():
    errors = metrics.height_errors(np.array([1, 2, 7, np.nan, 5]), np.array([2, 2, 2, 9, np.nan]))
    expected = {"bias": 4 / 3, "mae": 2, "rmse": (26 / 3) ** 0.5, "nmad": 1.4826, "p95": 4.6, "correlation": 0}
    assert errors == pytest.approx(expected)
    assert metrics.height_errors(np.arange(5), -2 * np.arange(5))["correlation"] == pytest.approx(-1)


def test_coverage_and_iou():
    assert metrics.coverage(np.array([-1.6, 1.7, 3.2, 0]), np.array([1, 1, 2, 1])) == 0.75
    scores = metrics.mask_scores(np.array([1, 1, 0, 0], bool), np.array([0, 1, 1, 0], bool))
    assert scores["iou"] == pytest.approx(1 / 3)


def test_the_frechet_distance_of_two_normal_distributions():
    first, second = np.random.default_rng(0).standard_normal((2, 50_000, 3))
    assert metrics.frechet_distance(first, 3 * second + 1) == pytest.approx(3 * (1 + 2**2), rel=0.02)


def test_sharpness_falls_with_blur():
    wall, ramp = np.array([[0.0, 0, 4, 4, 4]]), np.array([[0.0, 1, 2, 3, 4]])
    assert (metrics.sharpness(wall + 9, wall), metrics.sharpness(ramp, wall)) == (1, 0.5)
