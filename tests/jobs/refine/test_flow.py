import numpy as np
import pytest

from reliefkit.jobs.refine import flow
from reliefkit.jobs.refine.patch import Patch, interpolate
from reliefkit.jobs.refine.sampling import shifted_sigma
from reliefkit.measure.metrics import coverage
from reliefkit.raster.tiling import Window


def test_a_conditioning_dsm_is_normalised_to_a_spread_of_a_quarter(matched):
    patch = Patch.of(matched[1])
    known, relief = patch.channels()[:2]
    assert (known == np.isfinite(matched[1])).all()
    assert (relief[known > 0].mean(), relief[known > 0].std()) == pytest.approx((0, 0.25), abs=1e-4)
    np.testing.assert_allclose(patch.restore(relief)[known > 0], matched[1][known > 0], atol=1e-3)


def test_level_and_slope_never_reach_the_network(matched):
    rows, cols = np.indices(matched[1].shape)
    level, steep = Patch.of(matched[1]), Patch.of(matched[1] + 2000 + 0.4 * cols - 0.2 * rows)
    assert steep.frame == pytest.approx(level.frame, abs=1e-3)
    np.testing.assert_allclose(steep.channels(), level.channels(), atol=1e-3)


def test_the_spread_on_a_mountain_is_not_its_relief():
    rows, cols = np.indices((512, 512))
    mountain = (150 * np.sin(rows / 160) * np.sin(cols / 160)).astype(np.float32)
    assert Patch.of(mountain).frame.s * flow.INPUT_SPREAD < mountain.std() / 3


@pytest.mark.parametrize("height", [0, 1234.5, np.nan])
def test_flat_and_void_patches_are_sane(height):
    patch = Patch.of(np.full((64, 64), height, np.float32))
    assert patch.frame.s > 0
    np.testing.assert_allclose(patch.channels()[1:], 0, atol=1e-3)


def test_a_blunder_of_kilometres_is_a_void_and_a_tower_is_not():
    heights = np.zeros((128, 128), np.float32)
    heights[10:13, 10:13], heights[60:100, 60:100] = 4000, 250
    assert (Patch.of(heights).known == (heights < 4000)).all()


def test_interpolation_keeps_what_is_known_and_stays_in_its_range():
    random = np.random.default_rng(0)
    for share in (0.001, 0.1, 0.9):
        values = np.where(random.random((75, 130)) < share, random.uniform(3, 4, (75, 130)), np.nan).astype(np.float32)
        filled = interpolate(values)
        assert ((filled > 2.999) & (filled < 4.001)).all() and (filled == values)[np.isfinite(values)].all()


def test_euler_samples_a_normal_distribution_from_its_exact_denoiser():
    def end(x, t):
        return 3 + 0.25 * t * (x - 3 * t) / (0.25 * t**2 + (1 - t) ** 2)

    noise = np.random.default_rng(0).standard_normal(20_000)
    samples = flow.euler(end, noise, flow.Timing().steps(200, s=1))
    assert (samples.mean(), samples.std()) == pytest.approx((3, 0.5), abs=0.015)
    np.testing.assert_allclose(flow.euler(end, noise, flow.Timing().steps(1, s=1)), 3)


def test_patches_of_any_scale_pass_through_the_same_noise_in_metres():
    for s in (0.1, 40):
        start, *times, stop = flow.Timing(noise=2).steps(2, s)
        assert (start, stop) == (0, 1)
        assert s * (1 - times[0]) / times[0] == pytest.approx(2)


def test_noise_is_keyed_to_the_map():
    one, other = Window(-70, 9_000_000, 100, 9_000_200), Window(-3, 9_000_077, 190, 9_000_300)
    shared = one.overlap(other)
    noise = flow.keyed_noise(one, 0)
    np.testing.assert_array_equal(shared.cut(noise, one), shared.cut(flow.keyed_noise(other, 0), other))
    assert noise.std() == pytest.approx(1, abs=0.02)
    assert abs(np.mean(noise * flow.keyed_noise(one, 1))) < 0.02


@pytest.mark.parametrize("shift", [0, 0.3, 1, 5])
def test_sigma_still_covers_an_estimate_that_is_not_the_mean(shift):
    error = np.random.default_rng(0).standard_normal(50_000) + shift
    assert coverage(error, shifted_sigma(np.ones(1), np.array(shift))) == pytest.approx(0.9, abs=0.02)
