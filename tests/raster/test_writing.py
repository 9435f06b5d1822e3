import warnings

import numpy as np
import pytest
import rasterio

from reliefkit.raster.grid import Grid
from reliefkit.raster.writing import CLASSES, DSM, RGB, Writer


def written(folder, layer, values):
    Writer(folder, 2).write(Grid.north_up(values.shape[-2:], 1), [layer], lambda window: [window.cut(values)])
    assert [path.name for path in folder.iterdir()] == [layer.file]
    return folder / layer.file


def overview(path, level):
    with rasterio.open(path, overview_level=level) as file:
        return file.read()


@pytest.mark.parametrize(("shape", "levels"), [((512, 3), 0), ((1, 513), 1), ((1024, 601), 1), ((35, 2049), 3)])
def test_a_cog_has_overviews_down_to_one_block(shape, levels, tmp_path):
    heights = np.random.default_rng(0).random(shape, np.float32)
    with rasterio.open(written(tmp_path, DSM, heights)) as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert len(file.overviews(1)) == levels
        assert (file.read(1) == heights).all()


@pytest.mark.parametrize("listing", ["FALSE", "EMPTY_DIR"])
def test_overviews_average_what_is_known(listing, tmp_path, monkeypatch):
    monkeypatch.setenv("GDAL_DISABLE_READDIR_ON_OPEN", listing)
    heights = np.random.default_rng(0).random((600, 1100), np.float32)
    heights[101:200, 503:700] = np.nan
    path = written(tmp_path, DSM, heights)
    for level in (0, 1):
        with warnings.catch_warnings(action="ignore"):
            heights = np.nanmean(heights.reshape(len(heights) // 2, 2, -1, 2), axis=(1, 3))
        np.testing.assert_allclose(overview(path, level)[0], heights, atol=1e-6)


def test_overviews_invent_no_class(tmp_path):
    classes = np.random.default_rng(0).choice(np.float32([1, 5, np.nan]), (600, 1101))
    path = written(tmp_path, CLASSES, classes)
    assert [set(np.unique(overview(path, level))) for level in (0, 1)] == [{1, 5, 255}] * 2


def test_a_photographs_edge_does_not_darken_its_overviews(tmp_path):
    photo = np.full((3, 40, 1101), 200, np.float32)
    photo[..., :301] = np.nan
    assert set(np.unique(overview(written(tmp_path, RGB, photo), 1))) == {0, 200}
