"""Real files, when RELIEFKIT_DATA names their folder."""

import io
from contextlib import suppress

import numpy as np
import pytest

import reliefkit
from reliefkit.jobs.landslides.metadata import safe_offset
from reliefkit.measure.metrics import height_errors


@pytest.mark.parametrize("site", ["tegucigalpa", "forest_lockegee"])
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


def test_mount_st_helens_lost_its_known_volume(data, tmp_path):
    folder = data / "samples/change/st_helens"
    assert (
        2.5e9
        < reliefkit.change(folder / "before.tif", folder / "after.tif", tmp_path).report["figures"]["cut_m3"]
        < 3e9
    )


def test_a_cloud_in_feet_with_8_bit_colour(data, tmp_path):
    result = reliefkit.grid(data / "samples/lidar/autzen_trim_rgb_feet.laz", tmp_path)
    assert 120 < np.nanmedian(result.dtm) < 135
    assert 60 < np.nanmean(result.rgb) < 180


@pytest.mark.parametrize(
    ("name", "offset"),
    [
        ("sentinel2/chile_l2a_unnamed_bands_offset_undeclared.tif", 1000),
        ("sentinel2/sen2r/S2A1C_20190723_022_Barbellino_TOA_10.tif", 0),
        ("sentinel2/earth_search", 0),
        ("landslide4sense/image_1.h5", 0),
    ],
)
def test_the_offset_of_real_scenes(name, offset, data):
    assert reliefkit.info(data / "samples" / name).offset == offset


def test_the_offset_in_real_safe_metadata(data):
    paths = sorted(data.glob("samples/sentinel2/safe_metadata/*/MTD_MSIL*.xml"))
    assert [safe_offset(path.name, io.BytesIO(path.read_bytes())) for path in paths] == [0, 1000]
