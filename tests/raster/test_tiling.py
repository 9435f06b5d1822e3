import numpy as np
import pytest

from reliefkit.raster import resampling
from reliefkit.raster.blocks import BlockStore, map_windows
from reliefkit.raster.orientation import ALL_EIGHT
from reliefkit.raster.radiometry import fill_holes
from reliefkit.raster.resampling import Resampled, resize
from reliefkit.raster.tiling import Lattice, Window

SHAPES = [(1, 1), (1, 90), (31, 32), (33, 57), (56, 200), (131, 77)]


@pytest.mark.parametrize("shape", SHAPES)
def test_blocks_cover_every_pixel_once(shape):
    count = np.zeros(shape)
    for block in Window.whole(shape).blocks(32):
        block.cut(count)[:] += 1
    assert (count == 1).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_store_gives_back_what_its_windows_held_in_any_order(shape, tmp_path):
    random = np.random.default_rng(0)
    scene = random.integers(0, 100, (2, *shape)).astype(np.float32)
    reader = Resampled.to_shape(lambda window: window.cut(scene), shape, 2, shape)
    store = BlockStore(tmp_path, Lattice(shape, 32, 8), 2, "float16")
    windows = list(store.lattice)
    assert len(windows) == len(store.lattice)
    early = [windows[index] for index in random.permutation(len(windows))[::2]]
    list(store.fill(lambda window: reader(window) if window in early else None, 1))
    assert sorted(store.fill(lambda window: None if window in early else reader(window), 2)) == windows
    for block in Window.whole(shape).blocks(25):
        np.testing.assert_allclose(store.read(block), block.cut(scene), rtol=1e-5)


def test_a_block_cut_short_by_a_power_cut_is_made_again(tmp_path):
    store = BlockStore(tmp_path, Lattice((8, 8), 8, 2), 1, "float32")
    list(store.fill(lambda window: np.ones((1, 8, 8)), 1))
    next(tmp_path.iterdir()).write_bytes(b"")
    list(store.fill(lambda window: np.full((1, 8, 8), 2), 1))
    assert (store.read(Window(0, 0, 8, 8)) == 2).all()


def test_windows_that_disagree_blend_without_a_step(tmp_path):
    store = BlockStore(tmp_path, Lattice((336, 608), 336, 64), 1, "float16")
    list(store.fill(lambda window: np.full((1, 336, 336), window.left > 0), 1))
    row = store.read(Window(0, 0, 1, 608))[0, 0]
    assert (row[0], row[-1]) == (0, 1)
    assert abs(np.diff(row)).max() < 2.1 / 64


def test_only_a_few_blocks_run_ahead():
    started = []
    results = map_windows(started.append, Window.whole((1, 1000)).blocks(1), workers=2)
    assert next(results)[0] == Window(0, 0, 1, 1)
    results.close()
    assert len(started) <= 5


@pytest.mark.parametrize("shape", [(7, 9), (40, 50), (61, 203)])
def test_resampling_is_the_same_in_blocks_as_whole(shape, monkeypatch):
    scene = np.random.default_rng(1).random((2, 40, 50), np.float32)
    scene[:, 10:22, 5:30] = np.nan
    whole = resize(scene, shape)
    monkeypatch.setattr(resampling, "CHUNK", 16)
    reader = Resampled.to_shape(lambda window: window.cut(scene), (40, 50), 2, shape)
    for block in Window.whole(shape).blocks(13):
        np.testing.assert_allclose(reader(block), block.cut(whole), rtol=1e-5)


@pytest.mark.parametrize("cols", [20, 50, 170])
def test_resampling_does_not_shift(cols):
    metres = (np.arange(100, dtype=np.float32) + 0.5)[None, None]
    expected = (np.arange(cols) + 0.5) * 100 / cols
    np.testing.assert_allclose(resize(metres, (1, cols))[0, 0, 2:-2], expected[2:-2], atol=1e-3)


def test_nodata_has_no_weight_in_resampling():
    scene = np.full((1, 40, 40), 7, np.float32)
    scene[:, :, :21] = np.nan
    smaller = resize(scene, (10, 10))
    assert np.isnan(smaller[..., :4]).all()
    np.testing.assert_allclose(smaller[..., 5:], 7, rtol=1e-6)


def test_holes_are_mirrored_and_not_zeroed():
    row = np.array([[[np.nan, np.nan, 1, 2, 3, 4, np.nan]]], np.float32)
    assert fill_holes(row).tolist() == [[[3, 2, 1, 2, 3, 4, 3]]]


@pytest.mark.parametrize("turn", ALL_EIGHT)
def test_a_turned_reader_agrees_with_the_turned_array(turn):
    values, window = np.arange(35.0).reshape(1, 5, 7), Window(1, 0, 4, 2)
    upright = turn.upright(lambda at: at.cut(values), (5, 7))
    np.testing.assert_array_equal(upright(window), window.cut(turn.apply(values)))
    np.testing.assert_array_equal(turn.as_stored(upright, (5, 7))(window), window.cut(values))
