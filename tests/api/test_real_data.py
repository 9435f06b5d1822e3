"""Real files, when RELIEFKIT_DATA names their folder."""

from contextlib import suppress

import numpy as np
import pytest

import reliefkit
from reliefkit.measure.metrics import height_errors


@pytest.mark.parametrize("site", ["mexico_town", "forest_lockegee"])
def test_the_shipped_model_gives_its_recorded_scores(site, data, tmp_path):
    result = reliefkit.height(data / f"height/train/{site}_rgb.tif", tmp_path)
    truth = np.asarray(reliefkit.Raster.open(data / f"height/train/{site}_ndsm.tif"))
    recorded = reliefkit.models()[0].manifest.scores[site]
    assert height_errors(np.asarray(result.ndsm), truth)["rmse"] == pytest.approx(recorded["rmse"], rel=0.03)


@pytest.mark.parametrize("name", ["stereo/gizeh_cars_pan", "change/kahramanmaras/after_pan"])
def test_untagged_fill_in_satellite_images(name, data, tmp_path):
    path = data / f"samples/{name}.tif"
    result = reliefkit.height(path, tmp_path)
    assert (np.isfinite(result.ndsm) == (np.asarray(reliefkit.Raster.open(path)) < 65535)).all()


def test_the_order_of_four_unlabelled_bands_is_found_or_asked_for(data):
    found = []
    for path in data.glob("height/train/*_rgb.tif"):
        raster = reliefkit.Raster.open(path)
        image = reliefkit.Raster.from_array(raster.read(bands=[3, 2, 1, 2], shape=raster.shape_within(256)))
        with suppress(reliefkit.InputError):
            found.append(reliefkit.info(image, pixel_size=1).bands)
    assert len(found) >= 8 and set(found) == {(3, 2, 1)}


def test_surfaces_are_told_from_grey_images(data):
    for path in [*data.glob("refine/train/*_pan.tif"), *data.glob("samples/**/*_pan.tif")]:
        assert reliefkit.info(path).bands == (1,)
    patterns = ("height/train/*_ndsm", "height/train/*_dtm", "terrain/train/*_dsm", "refine/train/*_stereo")
    surfaces = [path for pattern in (*patterns, "samples/stereo/*_stereo") for path in data.glob(f"{pattern}.tif")]
    assert len(surfaces) > 50
    for path in surfaces:
        assert isinstance(reliefkit.info(path), reliefkit.SurfaceInfo)
