"""The same ground, saved as users save it, reads as the same picture."""

import math

import numpy as np
import pyproj
import pytest
import rasterio.shutil
from affine import Affine

from reliefkit import InputError, Raster
from reliefkit.raster import reading
from reliefkit.raster.imagery import survey
from reliefkit.raster.radiometry import Stretch
from reliefkit.raster.tiling import Window


def picture(path, **options):
    with Raster.open(path) as raster:
        imagery = survey(raster, **options)
        return imagery.location.orientation.apply(imagery.stretch(imagery.photo.read()))


def with_infrared(image):
    return np.concatenate([image, image[1:2] // 2 + 60])


ENCODINGS = {
    "11 bits": lambda write, image: write(image.astype("uint16") * 8),
    "16 bits": lambda write, image: write(image.astype("uint16") * 257),
    "signed": lambda write, image: write(image.astype("int16") * 40),
    "reflectance": lambda write, image: write(image / 255),
    "named BGR": lambda write, image: write(image[::-1], names=("Blue", "Green", "Red")),
    "tagged BGR": lambda write, image: write(image[::-1].astype("uint16"), roles=("blue", "green", "red")),
    "BGRN": lambda write, image: write(with_infrared(image[::-1]), names=("B", "G", "R", "near infra-red")),
    "infrared taken for alpha": lambda write, image: write(with_infrared(image)),
    "unlabelled RGBN": lambda write, image: write(with_infrared(image).astype("uint16") * 8),
    "unlabelled BGRN": lambda write, image: write(with_infrared(image[::-1]).astype("uint16") * 8),
    "PNG": lambda write, image: write(image, "image.png", driver="PNG"),
    "JPEG 2000": lambda write, image: write(image, "a.jp2", driver="JP2OpenJPEG", quality=100, reversible=True),
    "south-up": lambda write, image: write(image[:, ::-1], transform=Affine(0.5, 0, 5e5, 0, 0.5, 5e6)),
    "quarter turn": lambda write, image: write(
        np.rot90(image, axes=(1, 2)), transform=Affine(0, -0.5, 5e5, -0.5, 0, 5e6)
    ),
    "odd name": lambda write, image: write(image, "město 東京 [1].tif"),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings_read_alike(encoding, write, town):
    clean = picture(write(town.image, "clean.tif"))
    np.testing.assert_allclose(picture(ENCODINGS[encoding](write, town.image)), clean, atol=1e-4)


def test_vrt(write, town, tmp_path):
    path = write(town.image)
    rasterio.shutil.copy(path, tmp_path / "mosaic.vrt", driver="VRT")
    np.testing.assert_array_equal(picture(tmp_path / "mosaic.vrt"), picture(path))


def test_palette(write, town):
    levels = town.image // 52
    indices = levels[0] * 25 + levels[1] * 5 + levels[2]
    palette = {i: (i // 25 * 50 + 9, i // 5 % 5 * 50 + 9, i % 5 * 50 + 9, 255) for i in range(125)}
    np.testing.assert_allclose(picture(write(indices, palette=palette)), picture(write(levels * 50 + 9, "a.tif")))


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(8), np.float32(5.3), np.float32(1 / 255)])
def test_panchromatic(scale, write, town):
    grey = town.image[1]
    np.testing.assert_allclose(picture(write(grey * scale)), picture(write(np.stack([grey] * 3), "a.tif")), atol=1e-4)


NODATA = {
    "tagged zero": lambda write, image, seen: write(image * seen, nodata=0),
    "black collar": lambda write, image, seen: write(image * seen),
    "white collar": lambda write, image, seen: write(np.where(seen, image, 255).astype("uint8")),
    "alpha": lambda write, image, seen: write(np.concatenate([image, 255 * seen[None]]).astype("uint8")),
    "unlabelled alpha": lambda write, image, seen: write(np.concatenate([image, 65535 * seen[None]]).astype("uint16")),
    "mask band": lambda write, image, seen: write(image, mask=seen),
    "NaN": lambda write, image, seen: write(np.where(seen, image, np.nan)),
    "infinity": lambda write, image, seen: write(np.where(seen, image, np.inf)),
    "largest float": lambda write, image, seen: write(np.where(seen, image, 3.4e38).astype("float32")),
    "untagged 65535": lambda write, image, seen: write(np.where(seen, image.astype("uint16"), 65535)),
    "untagged -9999": lambda write, image, seen: write(np.where(seen, image.astype("int16") * 40, -9999)),
}


@pytest.mark.parametrize("kind", NODATA)
def test_nodata_stays_nodata_and_out_of_the_stretch(kind, write, town):
    image = np.minimum(town.image, 254)
    seen = np.ones(image.shape[1:], bool)
    seen[:, :110] = False
    read = picture(NODATA[kind](write, image, seen))
    assert np.isnan(read[..., :110]).all()
    np.testing.assert_allclose(read[..., 110:], picture(write(image[..., 110:], "cropped.tif")), atol=1e-4)


def test_fill_is_found_before_the_scale_and_offset(write, town):
    stored = town.image.astype("int16") * 30 + 1000
    stored[..., :110] = -9999
    with rasterio.open(path := write(stored), "r+") as file:
        file.scales, file.offsets = (1e-4,) * 3, (-0.1,) * 3
    assert np.isnan(picture(path)[..., :110]).all()
    np.testing.assert_allclose(picture(path)[..., 110:], picture(write(town.image[..., 110:], "a.tif")), atol=1e-3)


def test_a_slanting_collar_is_found_to_the_pixel_in_a_scene_larger_than_its_survey(write, town):
    image = np.tile(town.image, (1, 7, 7))
    rows, cols = np.indices(image.shape[1:])
    seen = rows + 2 * cols > 1500
    assert (np.isnan(picture(write(image * seen))[0]) == ~seen).all()


def test_black_shadows_and_white_roofs_are_not_holes(write, town):
    image = town.image.copy()
    image[:, 100:120, 100:120], image[:, :20, 200:260], image[:, 50:60, :10] = 0, 255, 0
    assert not np.isnan(picture(write(image))).any()
    image = town.image.copy()
    image[0, 100:120, 100:120] = 0
    assert not np.isnan(picture(write(image, "no_red.tif", nodata=0))).any()


MERCATOR_60N = pyproj.Transformer.from_crs(4326, 3857, always_xy=True).transform(10, 60)
GRIDS = {
    "degrees": ("EPSG:4326", Affine(1e-5, 0, 10, 0, -1e-5, 60), (1.114, 0.558)),
    "Web Mercator": ("EPSG:3857", Affine(1, 0, MERCATOR_60N[0], 0, -1, MERCATOR_60N[1]), (0.501, 0.501)),
    "US feet": ("EPSG:2263", Affine(2, 0, 1e6, 0, -2, 2e5), (0.6096, 0.6096)),
    "grads": ("EPSG:27572", Affine(0.5, 0, 6e5, 0, -0.5, 2.2e6), (0.5, 0.5)),
    "compound": ("EPSG:32633+5773", Affine(0.5, 0, 5e5, 0, -0.5, 5e6), (0.5, 0.5)),
    "local feet": ('LOCAL_CS["site",UNIT["foot",0.3048]]', Affine(2, 0, 0, 0, -2, 0), (0.6096, 0.6096)),
    "rotated, oblong": (None, Affine.rotation(30) @ Affine.scale(0.4, -0.8), (0.8, 0.4)),
}


@pytest.mark.parametrize("kind", GRIDS)
def test_pixel_size_is_measured_on_the_ground(kind, write, town):
    crs, transform, expected = GRIDS[kind]
    imagery = survey(Raster.open(write(town.image, crs=crs, transform=transform)))
    assert imagery.location.pixel_size == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(("driver", "name", "world"), [("PNG", "a.png", "a.pgw"), ("JPEG", "a.jpg", "a.jgw")])
def test_a_plain_picture_needs_a_pixel_size_or_a_world_file(driver, name, world, write, town):
    path = write(town.image, name, driver=driver, crs=None, transform=None)
    with pytest.raises(InputError, match=r"no pixel size.*--pixel-size"):
        survey(Raster.open(path))
    assert survey(Raster.open(path), pixel_size=0.3).location.pixel_size == (0.3, 0.3)
    path.with_name(world).write_bytes(b"0.25\r\n0\r\n0\r\n-0.25\r\n1000.125\r\n2000.125\r\n")
    assert survey(Raster.open(path)).location.pixel_size == (0.25, 0.25)


@pytest.mark.parametrize("size", [0, -1, math.nan, math.inf])
def test_a_senseless_pixel_size_is_refused(size, write, town):
    with pytest.raises(InputError, match="positive number"):
        survey(Raster.open(write(town.image)), pixel_size=size)


def test_unlabelled_bands_are_asked_for_unless_their_order_is_clear(write, town):
    with pytest.raises(InputError, match="4 unlabelled bands"):
        picture(write(town.image[[1, 1, 1, 1]].astype("uint16")))
    path = write(with_infrared(town.image[[2, 1, 0, 0, 0, 0, 0]]).astype("uint16"))
    with pytest.raises(InputError, match="8 unlabelled bands"):
        picture(path)
    with pytest.raises(InputError, match="does not fit"):
        picture(path, bands="9,3,2")
    np.testing.assert_allclose(picture(path, bands="3, 2, 1"), picture(write(town.image, "clean.tif")))


def test_false_colour_is_refused(write, town):
    with pytest.raises(InputError, match="needs red, green and blue"):
        picture(write(town.image, names=("NIR", "Red", "Green")))


SURFACES = {
    "DTM": lambda town: town.dtm,
    "DSM": lambda town: town.dtm + town.ndsm,
    "DSM by the sea": lambda town: town.dtm + town.ndsm - town.dtm.min() - 2,
    "nDSM": lambda town: town.ndsm,
    "whole metres": lambda town: (town.dtm + town.ndsm).astype("int16"),
    "centimetres": lambda town: (100 * (town.dtm + town.ndsm)).astype("uint16"),
}


@pytest.mark.parametrize("kind", SURFACES)
def test_an_elevation_model_is_not_a_photograph(kind, write, town):
    with pytest.raises(InputError, match="elevation model"):
        picture(write(SURFACES[kind](town)))


@pytest.mark.parametrize("order", "CF")
def test_the_stretch_rolls_off_at_both_ends(order):
    stretch = Stretch(np.float32([100] * 3), np.float32([200] * 3), gamma=0.5)
    image = np.array(np.tile(np.float32([-1e6, 100, 125, 200, 1e6, np.nan]), (3, 2, 1)), order=order)
    np.testing.assert_allclose(stretch(image), np.tile([0, 0.08, 0.44, 0.8, 1, np.nan], (3, 2, 1)), atol=1e-6)


@pytest.mark.parametrize("window", [None, Window(13, 7, 301, 290)])
def test_a_sample_read_in_strips_is_the_one_read_at_once(window, write, town, monkeypatch):
    raster = Raster.open(write(town.image))
    at_once = raster.read(window, shape=(37, 41))
    monkeypatch.setattr(reading, "CACHE", 200_000)
    np.testing.assert_array_equal(raster.read(window, shape=(37, 41)), at_once)
