"""From users' files to the sites that are trained on."""

import cv2
import numpy as np
import pytest
import shapely
from affine import Affine

import reliefkit
from reliefkit.api.training.train import pack
from reliefkit.jobs.landslides.dataset import tile_of
from reliefkit.jobs.landslides.features import BANDS
from reliefkit.raster.classes import Cover
from reliefkit.training import checks
from reliefkit.training.sites import EVERYTHING, Wanted, packed_sites

EAST, NORTH = 500_000, 5_000_000


def at(east=0, south=0, size=0.5):
    return Affine(size, 0, EAST + east, 0, -size, NORTH - south)


@pytest.fixture
def packed(tmp_path):
    def run(job="height", **options):
        pack(job, tmp_path / "data", tmp_path / "packed", **options)
        kind = {"height": "photo", "refine": "stereo", "landslides": "scene"}[job]
        return list(packed_sites(tmp_path / "packed", Wanted(kind, EVERYTHING)))

    return run


def pasted(sites, layer, shape):
    """The training side's labels on the whole site."""
    whole = np.full(shape, np.nan)
    for site in (site for site in sites if site.side == "train"):
        (top, left), (rows, cols) = site.corner, site.shape
        whole[top : top + rows, left : left + cols] = site.layers[layer]
    return whole


def test_heights_on_another_grid_and_polygons_land_on_the_image(write, polygons, town, packed, tmp_path):
    write(town.image, "data/ville é_rgb.tif")
    write(
        cv2.resize(town.ndsm, (160, 160), interpolation=cv2.INTER_AREA), "data/ville é_ndsm.tif", transform=at(size=1)
    )
    lawn, house = (shapely.box(EAST + side, NORTH - 160 + side, EAST + 160 - side, NORTH - side) for side in (5, 60))
    polygons([house, lawn], "data/ville é_classes.gpkg", crs="EPSG:4326", Class=["Building", "low_vegetation"])
    sites = packed()
    height, classes = (pasted(sites, layer, (320, 320)) for layer in ("height", "classes"))
    assert np.nanmean(abs(height - town.ndsm)) < 0.3
    assert np.isnan(classes[:9]).all()
    assert np.nanmax(classes[12:118]) == Cover.LOW_VEGETATION and np.nanmin(classes[122:198, 122:198]) == Cover.BUILDING
    assert cv2.imread(str(tmp_path / "packed/contact_sheet.png")).shape[0] > 1280


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda town: (town.ndsm, at(east=9000)), "does not overlap"),
        (lambda town: (town.ndsm, at(east=6, south=-5)), "shifted against each other by about [6-9] m"),
        (lambda town: (town.ndsm / 0.3048, at()), "may be in feet"),
        (lambda town: (town.ndsm + town.dtm - town.dtm.min() + 40, at()), "this is a DSM"),
        (lambda town: (town.ndsm + 6, at()), "this is a DSM"),
    ],
)
def test_what_is_wrong_with_the_heights_is_said(spoil, cause, write, town, packed):
    heights, transform = spoil(town)
    write(town.image, "data/a_rgb.tif"), write(heights, "data/a_ndsm.tif", transform=transform)
    with pytest.raises(reliefkit.InputError, match=cause):
        packed()


def test_a_roof_that_a_model_takes_for_paving_does_not_make_a_dsm():
    whole = np.pad(np.full((100, 100), 8.0), 50)
    checks.check_above_ground("factory", whole, whole[50:150, 50:150], np.zeros((100, 100)))
    with pytest.raises(reliefkit.InputError, match="this is a DSM"):
        checks.check_above_ground("factory", whole + 4, whole[50:150, 50:150] + 4, np.zeros((100, 100)))


def test_feet_are_converted_once_they_are_named(write, town, packed):
    write(town.image, "data/a_rgb.tif"), write(town.ndsm / 0.3048, "data/a_ndsm.tif")
    assert np.nanmax(abs(pasted(packed(z_unit="ft"), "height", (320, 320)) - town.ndsm)) < 0.01


def test_a_dsm_named_lidar_has_its_ground_found(write, town, packed):
    write(town.image, "data/a_rgb.tif"), write(town.ndsm + town.dtm, "data/a_lidar.tif")
    assert np.nanmean(abs(pasted(packed(trust_data=True), "height", (320, 320)) - town.ndsm)) < 0.2


def test_an_unknown_class_is_refused_even_in_trusted_data(write, town, packed):
    write(town.image, "data/a_rgb.tif"), write(town.classes * 20, "data/a_classes.tif")
    with pytest.raises(reliefkit.InputError, match="class id 20"):
        packed(trust_data=True)


@pytest.mark.parametrize(
    ("factor", "east", "cause"), [(1 / 0.3048, 0, "one of them is in feet"), (1, 4, "Run reliefkit align")]
)
def test_what_is_wrong_with_a_stereo_pair_is_said(factor, east, cause, write, matched, packed):
    write(matched[1], "data/a_stereo.tif"), write(matched[0] * factor, "data/a_lidar.tif", transform=at(east))
    with pytest.raises(reliefkit.InputError, match=cause):
        packed("refine")


def test_no_training_label_is_within_the_buffer_of_a_held_out_one_even_in_another_file(write, town, packed):
    # Each label says where it is.
    rows, cols = np.indices((320, 320))
    for name, part in {"west": np.s_[..., :200], "east": np.s_[..., 150:]}.items():
        transform = at(east=cols[part].min() / 2)
        write(town.image[part], f"data/{name}_rgb.tif", transform=transform)
        write((rows * 320 + cols + 1).astype("float32")[part] / 1024, f"data/{name}_ndsm.tif", transform=transform)
    ground = {side: np.zeros(320 * 320, np.uint8) for side in ("train", "validation")}
    for site in packed(trust_data=True):
        ground[site.side][(site.layers["height"][site.labelled] * 1024 - 1).round().astype(int)] = 1
    metres = 0.5 * cv2.distanceTransform(1 - ground["validation"].reshape(320, 320), cv2.DIST_L2, 0).ravel()
    assert 0.1 < ground["validation"].mean() < 0.35 and ground["train"].mean() > 0.25
    assert metres[ground["train"] > 0].min() == pytest.approx(20, abs=1)


def test_test_folders_are_never_trained_on_and_a_validation_folder_is_used_whole(write, town, packed):
    for side in ("train", "val", "test"):
        write(town.image, f"data/height/{side}/{side}_rgb.tif"), write(town.ndsm, f"data/height/{side}/{side}_ndsm.tif")
    sites = packed(trust_data=True)
    assert [(s.name, s.side, s.labelled.all()) for s in sites] == [
        ("train", "train", True),
        ("val", "validation", True),
    ]


def test_an_inventory_labels_only_the_ground_that_was_mapped(write, polygons, hills, packed):
    write(hills.after.astype("uint16"), "data/a_s2.tif", names=BANDS, transform=at(size=10))
    slides = [shapely.box(EAST + x, NORTH - y - 50, EAST + x + 50, NORTH - y) for x in (100, 1700) for y in (100, 900)]
    polygons(slides, "data/a_mask.gpkg", id=[1, 2, 3, 4])
    sites = packed("landslides")
    mask = pasted(sites, "mask", (192, 192))
    assert np.isnan(mask[128:]).all() and (mask[:127] == 0).any()
    assert sum(np.nansum(site.layers["mask"]) for site in sites) == 4 * 25
    assert any(np.nansum(site.layers["mask"]) for site in sites if site.side == "validation")


def test_a_shift_is_told_from_many_slides_but_not_from_one_beside_a_brighter_patch(hills):
    assert checks.shift_of_slides(hills.after[0], hills.mask) < 2
    assert checks.shift_of_slides(hills.after[0], np.roll(hills.mask, 7, axis=1)) == pytest.approx(7, abs=1)
    red, mask = np.full((128, 128), 400, np.float32), np.zeros((128, 128))
    mask[60:66, 60:66], red[60:66, 60:66], red[70:76, 70:76] = 1, 450, 900
    assert checks.shift_of_slides(red, mask) == 0


def test_only_scenes_in_a_clear_folder_bound_the_false_alarms(write, hills, packed):
    for name, image in {"a": hills.after, "clear/b": hills.before}.items():
        write(image.astype("uint16"), f"data/{name}_s2.tif", names=BANDS, transform=at(5000 * len(name), size=10))
    write(hills.mask.astype("uint8"), "data/a_mask.tif", transform=at(5000, size=10))
    assert {(tile.name, tile.clear) for tile in map(tile_of, packed("landslides"))} == {("a", False), ("b", True)}
