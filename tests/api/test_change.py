import cv2
import numpy as np
import pytest
import shapely
from affine import Affine

import reliefkit
from reliefkit.measure.detection import Noise
from reliefkit.raster.vectors import read_features

METRE = Affine(1, 0, 500_000, 0, -1, 5_000_000)
ROWS, COLS = np.indices((240, 240)) + 0.5
LAND = 200 + 4 * np.sin(ROWS / 11) * np.cos(COLS / 14) + 2 * np.sin(COLS / 5)


def smooth_noise(seed, sigma, reach):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=LAND.shape), (0, 0), reach)
    return sigma * noise / noise.std()


@pytest.fixture
def change(write, tmp_path):
    def run(after, before=LAND, **options):
        paths = write(before, "<b>efore.tif", transform=METRE), write(after, "after.tif", transform=METRE)
        return reliefkit.change(*paths, tmp_path / "out", overwrite=True, **options)

    return run


def test_volumes_of_a_block_and_a_cone(change):
    after = LAND + 1.5 + np.maximum(10 - 0.5 * np.hypot(ROWS - 160, COLS - 160), 0)
    after[40:70, 40:60] -= 5
    result = change(after)
    figures, found = result.report["figures"], read_features(result.changes)
    assert figures["cut_m3"] == pytest.approx(30 * 20 * 5, rel=0.002)
    assert figures["fill_m3"] == pytest.approx(np.pi * 20**2 * 10 / 3, rel=0.005)
    assert figures["alignment"]["dz"] == pytest.approx(-1.5, abs=0.005)
    assert found.geometries[1].equals(shapely.box(500_040, 4_999_930, 500_060, 4_999_960))
    assert np.asarray(result.change)[[50, 100], 50] == pytest.approx([-5, 0], abs=0.01)


@pytest.mark.parametrize("reach", [0.3, 2, 6])
def test_noise_alone_is_no_change(change, reach):
    assert change(LAND + smooth_noise(1, 0.4, reach)).report["figures"]["changes"] == 0


def test_error_bars_allow_for_correlation():
    def fitted(reach):
        return Noise.fit([np.stack([smooth_noise(seed, 0.5, reach), 0 * LAND]) for seed in range(4)])

    white, smooth = fitted(0.1), fitted(4)
    assert white.sigma(np.zeros(1)) == pytest.approx(0.5, rel=0.05)
    assert white.shrinkage(256) == pytest.approx(1 / 16, rel=0.15)
    # The variance of a 16 by 16 mean, from the noise's own autocorrelation.
    lags = np.subtract.outer(np.arange(16), np.arange(16))
    assert smooth.shrinkage(256) == pytest.approx(np.exp(-(lags**2) / 64).mean(), rel=0.15)


def test_each_polygon_gets_its_volume_and_keeps_its_attributes(change, polygons):
    after = LAND.copy()
    after[40:70, 40:60] -= 5
    after[70:80, 40:60] += 2
    slides = [shapely.box(500_030, 4_999_910, 500_070, 4_999_970), shapely.box(600_000, 4_999_910, 600_070, 4_999_970)]
    result = change(
        after, within=polygons(slides, crs="EPSG:4326", name_=["x", "y"], area_m2=[1.0, 2.0], note=["<script>", "b"])
    )
    columns = read_features(result.changes, "within").attributes
    assert (columns["cut_m3"][0], columns["fill_m3"][0]) == pytest.approx((3000, 400), abs=10)
    assert columns["area_m2"].tolist() == [1, 2]
    assert np.isnan(columns["cut_m3"][1])
    assert "1 of the 2" in result.report["warnings"][0]
    page = result.page.read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<b>efore" not in page


def test_level_ground_is_only_levelled(change):
    after = np.full(LAND.shape, 11.0)
    after[10:20, 10:20] = 14
    result = change(after, np.full(LAND.shape, 10.0))
    assert result.report["figures"]["fill_m3"] == pytest.approx(300)
    assert "too flat" in result.report["warnings"][0]


def test_without_alignment_a_rise_of_everything_is_change(change):
    after = LAND + 2 * (COLS > 60)
    assert change(after, align=False).report["figures"]["fill_m3"] == pytest.approx(2 * 180 * 240, rel=0.01)


def test_the_level_of_detection_comes_from_sigma_where_both_have_one(write, tmp_path):
    for date, heights, sigma in (("a", LAND, 3), ("b", LAND + 5 * (ROWS < 30), 4)):
        (
            write(heights, f"{date}/dsm.tif", transform=METRE),
            write(0 * LAND + sigma, f"{date}/sigma.tif", transform=METRE),
        )
        (tmp_path / date / "report.json").write_text("{}")
    figures = reliefkit.change(tmp_path / "a", tmp_path / "b", tmp_path / "out").report["figures"]
    assert (figures["mean_detection_m"], figures["changes"]) == pytest.approx((1.96 * 5, 0), abs=0.02)


def test_refining_neither_hides_nor_invents_a_demolition(write, matched, tmp_path):
    surface, stereo = matched
    before = stereo.copy()
    before[150:190, 150:190] = surface[150:190, 150:190].max() + 15
    removed = np.nansum(before - stereo) * 0.25
    noises = np.random.default_rng(0).normal(0, 1, (2, *stereo.shape))
    before, after = (z + cv2.GaussianBlur(noise, (0, 0), 1) for z, noise in zip((before, stereo), noises, strict=True))
    result = reliefkit.change(write(before, "a.tif"), write(after, "b.tif"), tmp_path / "out", refine=True)
    largest, *others = read_features(result.changes).attributes["net_m3"]
    assert -largest == pytest.approx(removed, rel=0.2)
    assert np.abs(others).sum() < 0.05 * removed
