import laspy
import numpy as np
import pyproj
import pytest

import reliefkit
from reliefkit.measure import clouds
from reliefkit.raster.classes import Cover

X, Y = (at.ravel() for at in np.meshgrid(np.arange(0.25, 60, 0.5), np.arange(0.25, 40, 0.5)))
ROOF = (abs(X - 30) < 10) & (abs(Y - 20) < 8)
GROUND = 100 + 0.1 * X
# The scene straddles the corner of four blocks.
EAST, NORTH = 512 * 977 - 30, 512 * 9766 - 20


@pytest.fixture
def cloud(tmp_path):
    def save(name="cloud.laz", keep=slice(None), crs="EPSG:32633", unit=1.0, colour=256, extra=()):
        points = np.column_stack([X, Y, np.where(ROOF, 112, GROUND), np.where(ROOF, 6, 2)])[keep]
        x, y, z, classes = np.vstack([points, *extra]).T
        header = laspy.LasHeader(point_format=7, version="1.4")
        header.scales, header.offsets = [0.001] * 3, [EAST / unit, NORTH / unit, 0]
        header.add_crs(pyproj.CRS(crs))
        las = laspy.LasData(header)
        las.x, las.y, las.z = (x + EAST) / unit, (y + NORTH) / unit, z / unit
        las.classification, las.return_number = classes.astype("uint8"), np.ones(len(x), "uint8")
        las.red, las.green, las.blue = (
            np.where(classes == 6, roof, 90).astype("uint16") * colour for roof in (200, 60, 40)
        )
        las.write(tmp_path / name)
        return tmp_path / name

    return save


@pytest.mark.parametrize("colour", [1, 256])
def test_every_layer(cloud, tmp_path, colour):
    result = reliefkit.grid(cloud(colour=colour), tmp_path / "out")
    assert result.dsm.grid.transform[:6] == (1, 0, EAST, 0, -1, NORTH + 40)
    dsm, dtm, ndsm, rgb, classes = map(np.asarray, (result.dsm, result.dtm, result.ndsm, result.rgb, result.classes))
    assert dsm[[2, 20], 30] == pytest.approx([103.075, 112], abs=0.01)
    np.testing.assert_allclose(dtm, np.tile(100.05 + 0.1 * np.arange(60), (40, 1)), atol=0.15)
    np.testing.assert_array_equal(ndsm, dsm - dtm)
    assert rgb[:, 20, 30].tolist() == [200, 60, 40]
    assert classes[[2, 20], 30].tolist() == [Cover.GROUND, Cover.BUILDING]


def test_files_and_chunks_make_one_mosaic(cloud, tmp_path, monkeypatch):
    whole = np.asarray(reliefkit.grid(cloud(), tmp_path / "whole").dsm)
    monkeypatch.setattr(clouds, "CHUNK", 1000)
    parts = [cloud("west.las", X < 25.3), cloud("east.laz", X > 25.3)]
    np.testing.assert_array_equal(np.asarray(reliefkit.grid(parts, tmp_path / "parts").dsm), whole)


def test_noise_is_dropped_and_only_small_holes_are_filled(cloud, tmp_path):
    holes = ((abs(X - 6) < 1) & (abs(Y - 6) < 1)) | ((abs(X - 50) < 5) & (abs(Y - 20) < 5))
    result = reliefkit.grid(cloud(keep=~holes, extra=[(3, 3, 900, 18), (9000, 4, -50, 7)]), tmp_path / "out")
    dsm = np.asarray(result.dsm)
    assert (dsm.shape, np.nanmax(dsm), np.isnan(dsm).sum()) == ((40, 60), 112, 100)
    assert result.report["figures"]["points_dropped"] == 2


def test_the_median_ignores_a_stray_point(cloud, tmp_path):
    path = cloud(extra=[(30.5, 20.5, 140, 1)])
    assert [np.asarray(reliefkit.grid(path, tmp_path / s, statistic=s).dsm).max() for s in ("max", "median")] == [
        140,
        112,
    ]


def test_feet_become_metres(cloud, tmp_path):
    result = reliefkit.grid(
        cloud(crs="+proj=utm +zone=33 +datum=WGS84 +units=ft", unit=0.3048), tmp_path / "out", resolution=2
    )
    assert np.nanmax(np.asarray(result.dsm)) == pytest.approx(112, abs=0.01)
    assert result.dsm.grid.transform.a == pytest.approx(2 / 0.3048, rel=0.03)
    assert reliefkit.info(result.dsm).z_unit_m == 1


@pytest.mark.parametrize(
    ("keys", "metres"), [({4099: 9002}, 30.48), ({4096: 5703, 4099: 9003}, 30.48), ({4096: 5703, 4099: 9001}, 100)]
)
def test_an_older_files_keys_give_its_unit_of_height(tmp_path, keys, metres):
    header = laspy.LasHeader(point_format=1, version="1.2")
    header.add_crs(pyproj.CRS("EPSG:26916"))
    (directory,) = header.vlrs.get("GeoKeyDirectoryVlr")
    directory.geo_keys += [laspy.vlrs.known.GeoKeyEntryStruct(key, 0, 1, value) for key, value in keys.items()]
    directory.geo_keys_header.number_of_keys += len(keys)
    las = laspy.LasData(header)
    las.x, las.y, las.z = X + 500_000, Y + 4_000_000, 0 * X + 100
    las.write(tmp_path / "old.las")
    dsm = reliefkit.grid(tmp_path / "old.las", tmp_path / "out").dsm
    assert reliefkit.info(dsm).heights_m == (metres, metres)
    assert reliefkit.info(dsm).datum == ("North American Vertical Datum 1988" if 4096 in keys else None)


def test_bounds_keep_only_their_points(cloud, tmp_path):
    whole = reliefkit.grid(cloud(), tmp_path / "whole").dsm
    part = reliefkit.grid(cloud(), tmp_path / "part", bounds=(EAST + 10, NORTH + 5, EAST + 40, NORTH + 30)).dsm
    np.testing.assert_array_equal(part, np.asarray(whole)[10:35, 10:40])
    with pytest.raises(reliefkit.InputError, match="outside --bounds"):
        reliefkit.grid(cloud(), tmp_path / "none", bounds="0,0,1,1")


@pytest.mark.parametrize("name", ["cut.las", "cut.laz"])
def test_a_cut_file_is_refused(cloud, tmp_path, name):
    path = cloud(name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(reliefkit.InputError, match=name):
        reliefkit.grid(path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_far_stray_point_is_refused_at_once(cloud, tmp_path):
    with pytest.raises(reliefkit.InputError, match="stray"):
        reliefkit.grid(cloud(extra=[(900_000, 900_000, 100, 1)]), tmp_path / "out", resolution=0.5)
