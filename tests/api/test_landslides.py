import json
import shutil

import h5py
import numpy as np
import pytest
import rasterio.warp
import shapely
from affine import Affine

import reliefkit
from reliefkit.jobs.landslides import predict
from reliefkit.jobs.landslides.features import BANDS
from reliefkit.jobs.landslides.inventory import inventory
from reliefkit.measure.metrics import mask_scores
from reliefkit.raster.grid import Grid
from reliefkit.raster.location import Location
from reliefkit.raster.resampling import resize
from reliefkit.raster.vectors import read_features
from reliefkit.simulate.slides import HAZE

TEN = Affine(10, 0, 500_000, 0, -10, 5_000_000)
TWENTY = TEN @ Affine.scale(2)
OFFSET_XML = '<Product><BOA_ADD_OFFSET band_id="0">-1000</BOA_ADD_OFFSET></Product>'


@pytest.fixture
def stack(write, hills):
    def save(values=hills.after, name="stack.tif", dtype="uint16", names=BANDS, **profile):
        return write(values.astype(dtype), name, names=names, **{"transform": TEN} | profile)

    return save


@pytest.fixture
def dem(write, hills):
    return write(hills.dem, "dem.tif", transform=TEN)


@pytest.fixture
def run(tmp_path):
    return lambda scene, **options: reliefkit.landslides(scene, tmp_path / "out", overwrite=True, **options)


@pytest.fixture
def safe(write, hills, tmp_path):
    """An L2A product, with the offset, bands at two sizes, a quality mask and cloud in its first 20 columns."""
    root, jp2 = "S2A_MSIL2A_X.SAFE", {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True}
    for name, band in zip(BANDS, hills.after + 1000, strict=True):
        if name not in ("B11", "B12"):
            write(band.astype("uint16"), f"{root}/GRANULE/G/IMG_DATA/R10m/T_{name}_10m.jp2", transform=TEN, **jp2)
        half = resize(band[None], (96, 96)).astype("uint16")
        write(half, f"{root}/GRANULE/G/IMG_DATA/R20m/T_{name}_20m.jp2", transform=TWENTY, **jp2)
    scl = np.where(np.arange(96) < 10, 9, 4).astype("uint8")[None].repeat(96, axis=0)
    write(scl, f"{root}/GRANULE/G/IMG_DATA/R20m/T_SCL_20m.jp2", transform=TWENTY, **jp2)
    write(scl.repeat(2, 0).repeat(2, 1), f"{root}/GRANULE/G/QI_DATA/MSK_DETFOO_B04.jp2", transform=TEN, **jp2)
    (tmp_path / root / "MTD_MSIL2A.xml").write_text(OFFSET_XML)
    return tmp_path / root


def found(result):
    return np.asarray(result.mask) == 1


def agreement(first, second):
    return mask_scores(first, second)["f1"]


def test_generated_slides_are_found_and_listed(run, stack, dem, hills):
    result = run(stack(), dem=dem)
    slides = read_features(result.inventory)
    assert agreement(found(result), hills.mask) > 0.6
    assert slides.attributes["area_m2"].sum() == 100 * found(result).sum() == result.report["figures"]["area_m2"]
    assert (slides.attributes["probability"] >= result.report["figures"]["threshold"]).all()
    assert slides.crs == result.mask.grid.crs
    largest = slides.attributes["area_m2"].max()
    assert found(run(stack(), dem=dem, min_area=largest)).sum() * 100 == largest


def test_colour_alone_finds_them_too(run, stack, hills):
    picture = np.clip(hills.after[:3] / 8, 1, 255)
    assert agreement(found(run(stack(picture, dtype="uint8", names=()))), hills.mask) > 0.5


def test_the_inventory_of_a_known_slope():
    grid = Grid((40, 40), TEN)
    heights = (np.tan(np.radians(30)) * 10 * np.arange(40.0))[None, None].repeat(40, axis=1)
    slides = inventory(
        np.array([shapely.box(10, 10, 14, 13)]),
        Location.of(grid, grid.ground_steps()),
        lambda window: np.full((1, *window.shape), 0.75),
        lambda window: window.cut(heights),
    )
    expected = {
        "area_m2": 1200,
        "probability": 0.75,
        "slope_deg": 30,
        "aspect_deg": 270,
        "drop_m": 17.3,
        "length_m": 50,
    }
    assert {name: values[0] for name, values in slides.attributes.items()} == expected


@pytest.mark.parametrize(
    ("change", "dtype", "offset"),
    [
        (lambda v: v + 1000, "uint16", 1000),
        (lambda v: v / 10_000, "float32", 0),
        (lambda v: v / 10_000 + 0.1, "float32", 1000),
    ],
)
def test_any_scaling_gives_the_same_map(run, stack, hills, change, dtype, offset):
    values = hills.after.round()
    plain = np.asarray(run(stack(values)).probability)
    result = run(stack(change(values), dtype=dtype))
    assert result.report["inputs"]["scene"]["offset"] == offset
    np.testing.assert_allclose(np.asarray(result.probability), plain, atol=0.01)


def test_l2a_gives_nearly_the_map_of_l1c(run, stack, dem, hills):
    surface = np.maximum(hills.after - 0.8 * HAZE[:, None, None], 1) * 1.2
    assert agreement(found(run(stack(), dem=dem)), found(run(stack(surface), dem=dem))) > 0.8


@pytest.mark.parametrize("form", ["folder", "zip", "xml"])
def test_a_safe_product_gives_the_map_of_its_stack(run, stack, safe, form):
    expected = found(run(stack()))
    source = {"folder": safe, "xml": safe / "MTD_MSIL2A.xml"}.get(form) or shutil.make_archive(
        safe.with_suffix(""), "zip", safe.parent, safe.name
    )
    result = run(source)
    scene, mask = result.report["inputs"]["scene"], np.asarray(result.mask)
    assert (scene["kind"], scene["offset"], scene["offset_from"]) == ("SAFE, L2A", 1000, "metadata")
    assert np.isnan(mask[:, :20]).all()
    assert agreement(mask[:, 20:] == 1, expected[:, 20:]) > 0.85


@pytest.mark.parametrize(("added", "properties"), [(1000, {}), (0, {"earthsearch:boa_offset_applied": True}), (0, {})])
def test_a_stac_items_offset_is_never_applied_twice(write, hills, tmp_path, added, properties):
    assets = {}
    for key, band in zip(("red", "green", "blue", "nir"), hills.after, strict=False):
        write((band + added).astype("uint16"), f"item/{key}.tif", transform=TEN)
        assets[key] = {"href": f"https://example.com/a/{key}.tif", "raster:bands": [{"scale": 1e-4, "offset": -0.1}]}
    assets["swir16"] = {"href": "https://example.com/a/B11.tif"}
    (tmp_path / "item/item.json").write_text(
        json.dumps({"type": "Feature", "assets": assets, "properties": properties})
    )
    for source in ("item", "item/item.json"):
        scene = reliefkit.info(tmp_path / source)
        assert (scene.kind, scene.offset, scene.bands) == ("STAC item", added, ("B02", "B03", "B04", "B08"))


def test_bright_bare_ground_asks_about_the_offset(run, stack, hills):
    desert = stack(0.1 * hills.after[:4] + np.array([2600, 1900, 1400, 2900])[:, None, None], names=BANDS[:4])
    with pytest.raises(reliefkit.InputError, match="--offset"):
        run(desert)
    assert run(desert, offset=0).report["inputs"]["scene"]["offset_from"] == "--offset"


@pytest.mark.parametrize("bands", ["3,2,1,4", "B02,B03,B04,B08", ["blue", "green", "red", "nir"]])
def test_bands_names_an_unlabelled_stack(run, stack, hills, bands):
    expected = np.asarray(run(stack(hills.after[:4], names=BANDS[:4])).probability)
    np.testing.assert_array_equal(
        np.asarray(run(stack(hills.after[[2, 1, 0, 3]], names=()), bands=bands).probability), expected
    )


@pytest.mark.parametrize("order", [(2, 2, 1, 0, 0, 3, 3, 3, 3, 3, 4, 5), (2, 2, 1, 0, 0, 3, 3, 3, 3, 4, 5, 3)])
def test_twelve_unnamed_bands_are_in_one_of_the_usual_orders(run, stack, hills, order):
    expected = np.asarray(run(stack()).probability)
    np.testing.assert_array_equal(np.asarray(run(stack(hills.after[list(order)], names=())).probability), expected)


def test_landslide4sense_brings_its_own_dem(run, stack, hills, dem, tmp_path):
    layers = np.ones((192, 192, 14))
    means = {
        3: 445.17289745,
        2: 663.41636217,
        1: 824.63171476,
        7: 1941.32229668,
        10: 1113.98338755,
        11: 519.90397929,
        13: 772.83144788,
    }
    for (index, mean), values in zip(means.items(), (*hills.after, hills.dem), strict=True):
        layers[..., index] = values / mean
    with h5py.File(tmp_path / "image_1.h5", "w") as file:
        file["img"] = layers
    expected = np.asarray(run(stack(dtype="float32"), dem=dem).probability)
    np.testing.assert_allclose(np.asarray(run(tmp_path / "image_1.h5").probability), expected, atol=0.02)


def test_a_dem_in_degrees_and_in_tiles(run, stack, dem, write, hills, tmp_path):
    expected = run(stack(), dem=dem)
    slopes, mask = read_features(expected.inventory).attributes["slope_deg"], found(expected)
    heights, transform = rasterio.warp.reproject(
        hills.dem, src_transform=TEN, src_crs="EPSG:32633", dst_crs="EPSG:4326", dst_nodata=np.nan, resampling=2
    )
    write(heights[..., :80], "tiles/west.tif", transform=transform, crs="EPSG:4326")
    write(heights[..., 80:], "tiles/east.tif", transform=transform @ Affine.translation(80, 0), crs="EPSG:4326")
    result = run(stack(), dem=tmp_path / "tiles")
    assert agreement(found(result), mask) > 0.9
    assert read_features(result.inventory).attributes["slope_deg"].mean() == pytest.approx(slopes.mean(), abs=2)


def test_a_dem_that_misses_the_scene(run, stack, write, hills):
    with pytest.raises(reliefkit.InputError, match="No usable DEM overlaps"):
        run(stack(), dem=write(hills.dem, "far.tif", transform=Affine.translation(50_000, 0) @ TEN))


def test_before_keeps_only_what_is_new(run, stack, hills):
    earlier = np.where(np.arange(192) < 96, hills.after, hills.before)
    every, new = found(run(stack())), found(run(stack(), before=stack(earlier, "before.tif")))
    assert every[:, :90].any()
    assert not new[:, :90].any()
    assert agreement(new[:, 100:], every[:, 100:] & hills.mask[:, 100:]) > 0.7


@pytest.mark.parametrize("has_scl", [False, True])
def test_cloud_is_no_landslide_nor_is_its_fringe(has_scl, run, stack, hills):
    rows, cols = np.indices((192, 192))
    cover = np.clip(1.6 - np.hypot(rows - 90, cols - 90) / 25, 0, 1)
    bands = np.stack([*hills.before * (1 - cover) + 5000 * cover, np.where(cover > 0.5, 9, 4)])[: 6 + has_scl]
    mask = np.asarray(run(stack(bands, names=(*BANDS, "SCL")[: len(bands)])).mask)
    assert np.isnan(mask[cover > 0.3]).all() and not np.isnan(mask[:45]).any()
    assert not (mask[cover > 0] == 1).any()


def test_finer_pixels_are_resampled_and_much_coarser_refused(run, stack, hills):
    expected = found(run(stack()))
    fine = run(stack(hills.after.repeat(3, 1).repeat(3, 2), transform=TEN @ Affine.scale(1 / 3)))
    assert agreement(found(fine)[1::3, 1::3], expected) > 0.8
    with pytest.raises(reliefkit.InputError, match="too coarse"):
        run(stack(transform=TEN @ Affine.scale(12)))


def test_windows_leave_no_seams(run, stack, dem, monkeypatch):
    whole = found(run(stack(), dem=dem))
    monkeypatch.setattr(predict, "WINDOW", 128)
    assert agreement(found(run(stack(), dem=dem)), whole) > 0.9


def test_a_folder_of_two_scenes_or_no_bands_is_refused(run, write, hills, tmp_path):
    for date in ("20230101", "20230202"):
        write(hills.after[0].astype("uint16"), f"two/T_{date}_B04.tif", transform=TEN)
    with pytest.raises(reliefkit.InputError, match="more than one scene"):
        run(tmp_path / "two")
    (tmp_path / "two/T_20230202_B04.tif").unlink()
    with pytest.raises(reliefkit.InputError, match="no image of B03, B02"):
        run(tmp_path / "two")


def test_one_pixel(run, stack, hills):
    assert np.asarray(run(stack(hills.before[:, :1, :1])).mask).tolist() == [[0]]
