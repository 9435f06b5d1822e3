import numpy as np
import pytest

from reliefkit.raster.classes import Cover
from reliefkit.simulate.rendering import Sun, lean, sunlit
from reliefkit.simulate.scenes import generate


def test_a_seed_fixes_the_scene():
    first, again, other = (generate("city", seed=seed, size=128) for seed in (1, 1, 2))
    assert (first.image == again.image).all() and (first.ndsm == again.ndsm).all()
    assert (first.image != other.image).any()


def test_heights_agree_with_classes():
    scenes = [
        generate(kind, seed=seed, size=200, pixel_size=1) for kind in ("town", "city", "forest") for seed in range(4)
    ]
    classes, ndsm = (np.stack([getattr(scene, name) for scene in scenes]) for name in ("classes", "ndsm"))
    assert set(np.unique(classes)) == set(range(1, 7))
    assert (ndsm[np.isin(classes, [Cover.GROUND, Cover.LOW_VEGETATION, Cover.WATER])] == 0).all()
    assert ndsm[classes == Cover.BUILDING].min() > 2
    assert ndsm[classes == Cover.ROAD].max() < 1.5
    assert all(np.ptp(scene.dtm) > 1 for scene in scenes)


@pytest.mark.parametrize("size", [1, 2, 17])
def test_tiny_scenes(size):
    assert generate(size=size, off_nadir=10).image.shape == (3, size, size)


@pytest.mark.parametrize(("azimuth", "shadow"), [(180, np.s_[:50, 55]), (90, np.s_[55, :50]), (0, np.s_[60:, 55])])
@pytest.mark.parametrize(("elevation", "metres"), [(45, 10), (26.565, 20)])
def test_a_shadow_falls_away_from_the_sun_at_its_true_length(azimuth, shadow, elevation, metres):
    surface = np.zeros((110, 110), np.float32)
    surface[50:60, 50:60] = 10
    light = sunlit(surface, 0.5, Sun(azimuth, elevation))
    assert 0.5 * (1 - light[shadow]).sum() == pytest.approx(metres, abs=1.2)
    assert (light[50:60, 50:60] > 0.99).all()


def test_a_roof_leans_in_proportion_to_its_height():
    height = np.zeros((20, 40), np.float32)
    height[5:10, 5:10] = 20
    image = np.repeat((height > 0)[..., None], 3, axis=2).astype(np.float32)
    view = lean(image, height, height > 0, (0, 0.5), np.full(3, 0.3, np.float32))
    assert np.flatnonzero(view[7, :, 0] == 1).tolist() == [15, 16, 17, 18, 19]
