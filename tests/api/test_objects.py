import json
from collections import Counter

import numpy as np
import pytest
import shapely
from affine import Affine
from shapely import affinity

import reliefkit
from reliefkit.measure import objects, regions
from reliefkit.raster.classes import Cover
from reliefkit.raster.vectors import read_features

ROWS, COLS = np.indices((240, 240)) + 0.5
X, Y = 500_000 + COLS / 2, 5_000_000 - ROWS / 2
HOUSE = affinity.rotate(shapely.box(500_015, 4_999_960, 500_045, 4_999_978), 27)
YARD = shapely.box(500_060, 4_999_890, 500_105, 4_999_935) - shapely.box(500_072, 4_999_902, 500_093, 4_999_923)
TREES = [(500_020.25, 4_999_910.25, 14, 4), (500_034.25, 4_999_925.25, 9, 3), (500_090.25, 4_999_975.25, 21, 6)]


@pytest.fixture
def site(write):
    ndsm, cover = np.zeros(X.shape, "float32"), np.full(X.shape, Cover.GROUND, "uint8")
    for footprint, height in ((HOUSE, 7), (YARD, 15)):
        inside = shapely.contains_xy(footprint, X, Y)
        ndsm[inside], cover[inside] = height, Cover.BUILDING
    leaves = np.random.default_rng(0).uniform(-1, 0, X.shape)
    for x, y, height, radius in TREES:
        inside = (out := np.hypot(X - x, Y - y) / radius) < 1
        ndsm[inside], cover[inside] = (height * (1 - 0.4 * out**2) + leaves)[inside], Cover.TREE
    cover[:20, :30] = Cover.WATER
    return write(ndsm, "ndsm.tif"), write(cover, "cover.tif")


def layers(result):
    return (read_features(result.objects, name) for name in ("buildings", "trees", "water"))


@pytest.mark.parametrize("with_classes", [True, False])
@pytest.mark.parametrize("block", [1024, 50])
def test_each_object_comes_out_once_and_whole(site, tmp_path, monkeypatch, with_classes, block):
    for module in (objects, regions):
        monkeypatch.setattr(module, "BLOCK", block)
    buildings, trees, water = layers(
        reliefkit.objects(site[0], tmp_path / "out", classes=site[1] if with_classes else None)
    )
    order = buildings.attributes["height_m"].argsort()
    assert buildings.attributes["height_m"][order].tolist() == [7, 15]
    assert buildings.attributes["volume_m3"][order] == pytest.approx([7 * HOUSE.area, 15 * YARD.area], rel=0.03)
    for found, true in zip(buildings.geometries[order], (HOUSE, YARD), strict=True):
        assert found.hausdorff_distance(true) < 0.5
        assert shapely.get_num_coordinates(found) == shapely.get_num_coordinates(true)
    found = np.column_stack([shapely.get_coordinates(trees.geometries), *trees.attributes.values()])
    np.testing.assert_allclose(found[found[:, 0].argsort()], TREES, atol=0.8)
    assert water.attributes["area_m2"].tolist() == [150] * with_classes


def test_the_city_model_is_closed_solids_that_face_outward(site, tmp_path):
    city = json.loads(reliefkit.objects(site[0], tmp_path / "out", classes=site[1]).city.read_text())
    assert (city["type"], city["version"]) == ("CityJSON", "2.0")
    assert city["metadata"]["referenceSystem"].endswith("/EPSG/0/32633")
    assert len({tuple(vertex) for vertex in city["vertices"]}) == len(city["vertices"])
    vertices, volumes = np.array(city["vertices"]) * city["transform"]["scale"], []
    for building in city["CityObjects"].values():
        rings = [ring for face in building["geometry"][0]["boundaries"][0] for ring in face]
        edges = Counter(edge for ring in rings for edge in zip(ring, ring[1:] + ring[:1], strict=True))
        assert all(count == edges[end, start] == 1 for (start, end), count in edges.items())
        volumes.append(
            sum(np.linalg.det(vertices[[r[0], r[i], r[i + 1]]]) / 6 for r in rings for i in range(1, len(r) - 1))
        )
    assert sorted(volumes) == pytest.approx([7 * HOUSE.area, 15 * YARD.area], rel=0.03)


def test_footprints_keep_their_shape_crs_and_attributes(site, polygons, tmp_path):
    outside = affinity.translate(HOUSE, 9000)
    given = polygons([HOUSE, outside], crs="EPSG:4326", name_=["=Škola", "b"], Height_m=[1, 2], fid=["a", "a"])
    result = reliefkit.objects(site[0], tmp_path / "out", footprints=given)
    buildings, *_ = layers(result)
    assert buildings.geometries[0].equals(read_features(given).geometries[0])
    assert [buildings.attributes[key].tolist() for key in ("name_", "Height_m", "fid")] == [
        ["=Škola", "b"],
        [1, 2],
        ["a", "a"],
    ]
    np.testing.assert_array_equal(buildings.attributes["height_m_"], [7, np.nan])
    assert len(json.loads(result.city.read_text())["CityObjects"]) == 1


def test_a_grid_in_degrees_gives_metres(site, write, tmp_path):
    transform = Affine(0.5 / 55_800, 0, 15, 0, -0.5 / 111_412, 60)
    result = reliefkit.objects(
        write(np.asarray(reliefkit.Raster.open(site[0])), transform=transform, crs="EPSG:4326"), tmp_path / "out"
    )
    assert sorted(next(layers(result)).attributes["area_m2"]) == pytest.approx([HOUSE.area, YARD.area], rel=0.03)
    assert json.loads(result.city.read_text())["metadata"]["referenceSystem"].endswith("32633")


def test_bare_ground_has_no_objects(write, tmp_path):
    result = reliefkit.objects(write(np.zeros((40, 40), "float32")), tmp_path / "out")
    assert list(map(len, layers(result))) == [0, 0, 0]


def test_a_dsm_is_not_taken_for_heights_above_ground(write, town, tmp_path):
    with pytest.raises(reliefkit.InputError, match="reliefkit terrain"):
        reliefkit.objects(write(town.dtm + town.ndsm), tmp_path / "out")
