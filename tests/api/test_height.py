"""The shipped model, end to end, on synthetic scenes."""

import json
import tracemalloc

import cv2
import numpy as np
import pytest
import rasterio
import rioxarray
from affine import Affine

import reliefkit
from reliefkit import BatchError, InputError, OutputError, Raster
from reliefkit.api.results import folder_names
from reliefkit.jobs.height.model import HeightModel
from reliefkit.jobs.height.predict import InputRecipe
from reliefkit.measure.calibration import Calibration
from reliefkit.raster.classes import Cover
from reliefkit.simulate.scenes import generate

FILES = {"ndsm.tif", "sigma.tif", "classes.tif", "preview.png", "report.json"}


@pytest.fixture(scope="module")
def clean(town, tmp_path_factory):
    image = Raster.from_array(town.image, Affine(0.5, 0, 5e5, 0, -0.5, 5e6), "EPSG:32633")
    return reliefkit.height(image, tmp_path_factory.mktemp("clean"))


@pytest.fixture
def echo(monkeypatch):
    """In place of the network, one whose heights are the picture's green, to test what surrounds it."""

    def load(model, device):
        recipe = InputRecipe.model_validate(model.manifest.input)
        return HeightModel(model, lambda image: image[:, 1:2].repeat(9, axis=1), recipe, Calibration())

    monkeypatch.setattr(HeightModel, "load", load)


def test_the_result_is_close_to_the_truth(clean, town):
    ndsm, sigma, classes = map(np.asarray, (clean.ndsm, clean.sigma, clean.classes))
    assert np.corrcoef(ndsm.ravel(), town.ndsm.ravel())[0, 1] > 0.85
    assert np.median(ndsm[town.classes == Cover.ROAD]) < 0.5
    assert (classes == town.classes).mean() > 0.75
    assert (abs(ndsm - town.ndsm) <= 1.645 * sigma).mean() > 0.8
    assert clean.report["figures"]["mean_height_m"] == pytest.approx(ndsm.mean(), abs=0.01)


def test_outputs_are_described_cogs_on_the_input_grid(clean):
    assert {path.name for path in clean.folder.iterdir()} == FILES
    assert json.loads((clean.folder / "report.json").read_text()) == clean.report
    for name in ("ndsm", "sigma", "classes"):
        with rasterio.open(clean.folder / f"{name}.tif") as file:
            assert (file.shape, file.crs, file.transform) == (
                (320, 320),
                "EPSG:32633",
                Affine(0.5, 0, 5e5, 0, -0.5, 5e6),
            )
            assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
            assert file.descriptions[0]
            if name == "classes":
                assert (file.nodata, file.colormap(1)[4]) == (255, (0, 114, 178, 255))
            else:
                assert file.units == ("m",) and np.isnan(file.nodata)


def test_south_up_16_bit_bgr_in_feet_gives_the_same_heights(clean, town, write, tmp_path):
    feet = 0.5 / 0.3048
    grid = {"crs": "EPSG:2263", "transform": Affine(feet, 0, 1e6, 0, feet, 2e5)}
    path = write(town.image[::-1, ::-1].astype("uint16") * 8, names=("blue", "green", "red"), **grid)
    ndsm = np.asarray(reliefkit.height(path, tmp_path / "out").ndsm)
    # The scene is padded by an odd number of pixels, so flipped it sits one pixel over in the network's window.
    assert abs(ndsm[::-1] - np.asarray(clean.ndsm)).mean() < 0.25


@pytest.mark.parametrize("shape", [(2000, 2000), (320, 160), (160, 160)])
def test_other_pixel_sizes_give_much_the_same_heights(shape, clean, town, write, tmp_path):
    image = np.stack([cv2.resize(band, shape[::-1], interpolation=cv2.INTER_AREA) for band in town.image])
    path = write(image, transform=Affine(160 / shape[1], 0, 5e5, 0, -160 / shape[0], 5e6))
    result = reliefkit.height(path, tmp_path / "out", resolution=0.5)
    assert abs(np.asarray(result.ndsm) - np.asarray(clean.ndsm)).mean() < 0.6


def test_a_data_array_gives_the_same_as_its_file(clean, town, write, tmp_path):
    array = rioxarray.open_rasterio(write(town.image)).transpose("y", "x", "band")
    result = reliefkit.height(array, tmp_path / "out")
    assert result.ndsm.grid == clean.ndsm.grid
    np.testing.assert_array_equal(result.ndsm, clean.ndsm)


def test_no_seams_and_no_dependence_on_workers(write, tmp_path):
    scene = generate("forest", seed=1, size=880, pixel_size=0.6)
    path = write(scene.image, transform=Affine(0.6, 0, 0, 0, -0.6, 0), crs=None)
    one, three = (np.asarray(reliefkit.height(path, tmp_path / str(n), workers=n).ndsm) for n in (1, 3))
    np.testing.assert_array_equal(one, three)
    steps = abs(np.diff(one, axis=0)).mean(axis=1) + abs(np.diff(one, axis=1)).mean(axis=0)
    borders = np.array([272, 336, 512, 544, 608]) - 1  # of the network's windows, and of the output's blocks
    # Every border falls between two of the upsampler's 2 x 2 cells, so compare it with other such places.
    assert steps[borders].mean() == pytest.approx(steps[1::2].mean(), rel=0.1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (3, 2), (513, 1100)])
@pytest.mark.parametrize("pixel_size", [0.02, 0.5, 2])
def test_any_size(shape, pixel_size, echo, write, tmp_path):
    image = np.random.default_rng(0).integers(1, 255, (3, *shape), np.uint8)
    result = reliefkit.height(write(image), tmp_path / "out", pixel_size=pixel_size)
    ndsm = np.asarray(result.ndsm)
    assert ndsm.shape == shape
    assert ((ndsm > 0) & (ndsm <= 1)).all()


@pytest.mark.parametrize("average_flips", [False, True])
@pytest.mark.parametrize("degrees", [0, 30, 100, 180, 260])
def test_every_pixel_lands_where_it_came_from(degrees, average_flips, echo, write, tmp_path):
    rows, cols = np.indices((500, 730))
    image = np.stack([100 + 50 * np.sin(rows / 9) * np.cos(cols / 13)] * 3).astype(np.float32)
    path = write(image, transform=Affine.rotation(degrees) @ Affine.scale(0.5, -0.7), crs=None)
    result = reliefkit.height(path, tmp_path / "out", average_flips=average_flips)
    assert result.ndsm.grid == Raster.open(path).grid
    assert np.corrcoef(np.asarray(result.ndsm).ravel(), image[1].ravel())[0, 1] > 0.999


def test_nodata_stays_nodata_in_every_layer(echo, town, write, tmp_path):
    image = np.tile(town.image, (1, 1, 4))
    seen = np.random.default_rng(0).random(image.shape[1:]) > 0.05
    seen[:, :700] = False
    seen[5, 5] = True
    result = reliefkit.height(write(image, mask=seen), tmp_path / "out")
    for layer in (result.ndsm, result.sigma, result.classes):
        assert (np.isfinite(layer) == seen).all()
    assert np.nanmin(result.ndsm) > 0


def test_memory_does_not_grow_with_the_scene(echo, town, write, tmp_path):
    peaks = []
    for repeats in (4, 10):
        path = write(np.tile(town.image, (1, repeats, repeats)), f"{repeats}.tif")
        tracemalloc.start()
        reliefkit.height(path, tmp_path / str(repeats), workers=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def truncated(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


def text(path):
    path.write_text("not a raster")
    return path


UNSERVABLE = {
    "10 m pixels, too coarse": lambda write, town: write(town.image, transform=Affine(10, 0, 5e5, 0, -10, 5e6)),
    "degrees, assign its CRS": lambda write, town: write(
        town.image, transform=Affine(5e-6, 0, 9, 0, -5e-6, 48), crs=None
    ),
    "cannot be in its CRS": lambda write, town: write(town.image, crs="EPSG:4326"),
    "elevation model": lambda write, town: write(town.dtm + town.ndsm),
    "all nodata": lambda write, town: write(0 * town.image),
    "cannot be read": lambda write, town: truncated(write(town.image)),
    "cannot be read as a raster": lambda write, town: text(write(town.image)),
    "does not exist": lambda write, town: write(town.image).with_stem("other"),
}


@pytest.mark.parametrize("cause", UNSERVABLE)
def test_an_unservable_input_gets_one_line_and_leaves_nothing(cause, echo, write, town, tmp_path):
    path = UNSERVABLE[cause](write, town)
    with pytest.raises(InputError, match=cause) as caught:
        reliefkit.height(path, tmp_path / "new/out")
    assert "\n" not in str(caught.value) and path.name in str(caught.value)
    assert not (tmp_path / "new").exists()


def test_an_earlier_result_is_replaced_only_on_request_and_only_by_a_whole_one(echo, write, town, tmp_path):
    path, out = write(town.image), tmp_path / "out"
    reliefkit.height(path, out)
    before = {file.name: file.read_bytes() for file in out.iterdir()}
    with pytest.raises(OutputError, match="--overwrite"):
        reliefkit.height(path, out)

    def interrupt(label, done, total):
        if "writing" in label:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reliefkit.height(path, out, overwrite=True, progress=interrupt)
    assert {file.name: file.read_bytes() for file in out.glob("[!.]*")} == before
    (out / "ndsm.tif.aux.xml").write_text("<PAMDataset/>")
    assert reliefkit.height(path, out, overwrite=True, resolution=2).ndsm.grid.shape == (80, 80)
    assert {file.name for file in out.iterdir()} == FILES


def test_an_input_is_never_overwritten(echo, write, town, tmp_path):
    with pytest.raises(OutputError, match="is an input"):
        reliefkit.height(write(town.image, "preview.png", driver="PNG"), tmp_path, overwrite=True)


def test_a_file_in_the_way_of_the_folder(echo, write, town):
    with pytest.raises(OutputError, match="Cannot write"):
        reliefkit.height(path := write(town.image), path)


def test_one_bad_file_does_not_stop_a_batch(echo, write, town, tmp_path):
    with pytest.raises(BatchError, match=r"bad\.tif") as caught:
        reliefkit.height([write(town.dtm, "bad.tif"), write(town.image, "good.tif")], tmp_path / "out")
    assert [result.folder for result in caught.value.results] == list((tmp_path / "out").iterdir())
    assert caught.value.results[0].folder.name == "good"


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["a/x.tif", "b/x.tif", "b/y.tif"], ["a_x", "b_x", "y"]),
        (["a/2020/x.tif", "b/2020/X.tif"], ["a_2020_x", "b_2020_X"]),
        (["x.tif", "x.png"], ["x_tif", "x_png"]),
    ],
)
def test_colliding_stems_get_folders_of_their_own(paths, names):
    assert folder_names(paths) == names
