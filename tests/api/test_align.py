import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine

import reliefkit

SIDE = 160
METRE = Affine(1, 0, 500_000, 0, -1, 5_000_000)


def land(x, y, seed=0):
    """Known everywhere, so that any grid can sample it exactly."""
    random = np.random.default_rng(seed)
    waves = zip(random.uniform(0, 6.3, (12, 2)), np.geomspace(9, 150, 12), strict=True)
    x, y = x - 500_000, y - 5_000_000
    return 300 + sum(size / 25 * np.sin(6.3 * (x * np.cos(a) + y * np.sin(a)) / size + b) for (a, b), size in waves)


def centres(transform=METRE, side=SIDE):
    rows, cols = np.indices((side, side)) + 0.5
    return transform @ (cols, rows)


def shift_of(result):
    return np.array([result.dx, result.dy, result.dz])


@pytest.mark.parametrize("seed", range(6))
def test_any_shift_is_found_under_noise_and_change(write, tmp_path, seed):
    random, (x, y) = np.random.default_rng(seed), centres()
    dx, dy, dz = random.uniform(-6, 6, 3) * (1, 1, 20)
    moving = land(x + dx, y + dy, seed) - dz + random.normal(0, 0.1, x.shape)
    moving[: int(random.uniform(0, 0.35) * SIDE)] += random.choice([-7, 4])
    moving[random.random(x.shape) < 0.05 * (seed % 2)] = np.nan
    reference = land(x, y, seed)
    result = reliefkit.align(
        write(moving, "a.tif", transform=METRE), write(reference, "b.tif", transform=METRE), tmp_path
    )
    np.testing.assert_allclose(shift_of(result), (dx, dy, dz), atol=0.02)
    assert result.report["dx"] == result.dx
    assert np.nanmedian(abs(np.asarray(result.aligned) - reference)[SIDE // 2 :]) < 0.1


def test_a_large_scene_is_fitted_on_patches(write, tmp_path):
    x, y = centres(side=1300)
    moving, reference = (
        write(z.astype("float32"), f"{n}.tif", transform=METRE)
        for n, z in enumerate((land(x + 7.3, y - 2.6), land(x, y)))
    )
    np.testing.assert_allclose(shift_of(reliefkit.align(moving, reference, tmp_path)), (7.3, -2.6, 0), atol=0.01)


def test_a_reference_in_degrees_and_feet_on_other_pixels(write, tmp_path):
    to_utm = pyproj.Transformer.from_crs(4326, 32633, always_xy=True)
    west, north = to_utm.transform(499_990, 5_000_010, direction="INVERSE")
    degrees = Affine(2e-5, 0, west, 0, -1.5e-5, north)
    feet = land(*to_utm.transform(*centres(degrees, 130))) / 0.3048
    x, y = centres()
    moving = write((land(x + 1.5, y + 2.5) - 3) / 0.3048, "a.tif", transform=METRE)
    result = reliefkit.align(moving, write(feet, "b.tif", transform=degrees, crs="EPSG:4326"), tmp_path, z_unit="ft")
    np.testing.assert_allclose(shift_of(result), (1.5, 2.5, 3), atol=0.05)


def test_a_tilt_is_found(write, tmp_path):
    x, y = centres()
    moving = write(land(x + 1, y) - 0.004 * (x - x.mean()) + 0.002 * (y - y.mean()), "a.tif", transform=METRE)
    result = reliefkit.align(moving, write(land(x, y), "b.tif", transform=METRE), tmp_path, tilt=True)
    figures = result.report["figures"]
    assert (figures["tilt_east_m_per_km"], figures["tilt_north_m_per_km"]) == pytest.approx((4, -2), abs=0.05)
    assert np.nanmedian(abs(np.asarray(result.aligned) - land(x, y))) < 0.02


@pytest.mark.parametrize("kind", ["polygons", "raster"])
def test_excluded_ground_has_no_say(write, polygons, tmp_path, kind):
    x, y = centres()
    melted = x < 500_120
    moving, reference = (
        write(land(x, y) - 5 * melted, "a.tif", transform=METRE),
        write(land(x, y), "b.tif", transform=METRE),
    )
    glacier = [shapely.box(499_000, 4_999_000, 500_120, 5_001_000).segmentize(50)]
    mask = polygons(glacier, crs="EPSG:4326") if kind == "polygons" else write(melted.astype("uint8"), transform=METRE)
    assert reliefkit.align(moving, reference, tmp_path / "all").dz == pytest.approx(5, abs=0.02)
    assert reliefkit.align(moving, reference, tmp_path / "rock", exclude=mask).dz == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("shape", ["level", "sloping", "furrowed"])
def test_ground_that_cannot_fix_a_shift_is_refused_and_can_be_levelled(write, tmp_path, shape):
    (x, _), random = centres(), np.random.default_rng(0)
    ground = {"level": 0 * x, "sloping": 0.3 * (x - x.min()), "furrowed": np.sin(x / 4)}[shape]
    paths = [write(100 + ground + random.normal(dz, 0.05, x.shape), f"{dz}.tif", transform=METRE) for dz in (150, 0)]
    with pytest.raises(reliefkit.InputError, match="too flat"):
        reliefkit.align(*paths, tmp_path / "out")
    assert shift_of(reliefkit.align(*paths, tmp_path / "out", vertical_only=True)) == pytest.approx(
        (0, 0, -150), abs=0.01
    )


def test_surfaces_that_do_not_overlap(write, tmp_path):
    far = write(land(*centres()), "far.tif", transform=Affine.translation(5000, 0) @ METRE)
    with pytest.raises(reliefkit.InputError, match="do not overlap"):
        reliefkit.align(far, write(land(*centres()), transform=METRE), tmp_path / "out")
    assert not (tmp_path / "out").exists()
