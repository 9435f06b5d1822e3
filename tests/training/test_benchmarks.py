"""Miniatures of the public data sets, and the full-size recipes at toy size."""

import tomllib
from pathlib import Path

import h5py
import numpy as np
import pytest

import reliefkit
from reliefkit.api.training import train as api
from reliefkit.jobs.height import dataset, labels
from reliefkit.jobs.landslides.sentinel2 import _BENCHMARK_MEANS
from reliefkit.raster.classes import Cover
from reliefkit.simulate import slides
from reliefkit.simulate.scenes import generate
from reliefkit.training.sites import EVERYTHING, Wanted, packed_sites

RECIPES = Path(__file__).parents[2] / "recipes"
LAS_IDS = np.array([65, 2, 2, 6, 9, 2, 5, 65], "uint8")


def save(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)


@pytest.fixture(scope="module")
def scene():
    return generate(seed=5, size=160, pixel_size=0.33)


@pytest.fixture
def gamus(tmp_path, scene):
    for split, name, ending in (("train", "DC_01_25", "RGB"), ("val", "NYC_0001", "IMG"), ("test", "PHL_9", "RGB")):
        save(tmp_path / f"data/images/{split}/{name}_{ending}.h5", image=scene.image.transpose(1, 2, 0))
        save(tmp_path / f"data/heights/{split}/{name}_AGL.h5", image=scene.ndsm + 50 * (split == "test"))
        save(tmp_path / f"data/classes/{split}/{name}_CLS.h5", image=scene.classes.astype("float32"))
    return tmp_path / "data"


@pytest.fixture
def landslide4sense(tmp_path):
    for seed, (split, number) in enumerate([("TrainData", 1), ("TrainData", 2), ("TrainData", 3), ("ValidData", 1)]):
        hills = slides.generate(seed, 128)
        red, green, blue, nir, swir1, swir2 = hills.after
        bands = [blue, blue, green, red, *[nir] * 5, 0 * red + 9, swir1, swir2, 0 * red, hills.dem]
        save(tmp_path / f"data/{split}/img/image_{number}.h5", img=np.stack(bands, 2) / _BENCHMARK_MEANS)
        if split == "TrainData":  # the contest published no other masks
            save(tmp_path / f"data/{split}/mask/mask_{number}.h5", mask=hills.mask.astype("uint8"))
    return tmp_path / "data"


def tiles_in(data):
    api.pack("height", data, data.with_name("packed"))
    return list(map(dataset.tile_of, packed_sites(data.with_name("packed"), Wanted("photo", EVERYTHING))))


def test_gamus_keeps_its_own_splits(gamus, scene):
    train, held = tiles_in(gamus)
    assert [(tile.name, tile.held_out) for tile in (train, held)] == [("DC_01_25", False), ("NYC_0001", True)]
    np.testing.assert_allclose(train.image, scene.image / scene.image.max(), atol=1e-3)
    np.testing.assert_array_equal(train.height, scene.ndsm)
    np.testing.assert_array_equal(train.allowed, 1 << scene.classes)
    assert reliefkit.score("height", gamus)["bias"] == pytest.approx(-50, abs=3)
    figures = reliefkit.score("height", gamus, split="validation")
    assert abs(figures["bias"]) < 3 and figures["mean_iou"] > 0.3


def test_dfc2019s_ids_are_mapped_and_views_of_one_tile_are_split_alike(write, scene, tmp_path):
    for view in ("JAX_163_010", "JAX_163_011"):
        plain = {"crs": None, "transform": None}
        write(scene.image, f"data/Train-Track1-RGB/Track1-RGB/{view}_RGB.tif", **plain)
        write(scene.ndsm, f"data/Train-Track1-Truth/Track1-Truth/{view}_AGL.tif", **plain)
        write(LAS_IDS[scene.classes], f"data/Train-Track1-Truth/Track1-Truth/{view}_CLS.tif", **plain)
    first, second = (tile for tile in tiles_in(tmp_path / "data") if not tile.held_out)
    np.testing.assert_array_equal(first.height, second.height)
    known = np.isfinite(first.height)
    assert 0.1 < known.mean() < 0.9
    assert (first.allowed >> scene.classes & 1)[known & (scene.classes != Cover.OTHER)].all()
    assert set(first.allowed[known & (scene.classes == Cover.ROAD)]) == {labels.bits(1, 2, 5)}


def test_the_default_model_finds_the_slides_in_a_miniature_landslide4sense(landslide4sense):
    assert reliefkit.score("landslides", landslide4sense, split="train")["f1"] > 0.5
    with pytest.raises(reliefkit.InputError, match="no labelled sites for validation"):
        reliefkit.score("landslides", landslide4sense, split="validation")


@pytest.fixture
def trained_at_toy_size(monkeypatch, tmp_path):
    def run(job, name, crop, **smaller):
        assert api.read_recipe(job, RECIPES / name).stages[0].steps > 10_000
        settings = tomllib.loads((RECIPES / name).read_text()) | smaller
        settings["stages"] = [stage | {"crop": crop, "batch": 1, "steps": 2} for stage in settings["stages"]]
        plan = type(api.read_recipe(job, RECIPES / name)).model_validate(settings)
        monkeypatch.setattr(api, "read_recipe", lambda *_: plan)
        manifest = reliefkit.train(job, tmp_path / "data", tmp_path / "model", recipe=name, device="cpu").manifest
        assert manifest.training["steps"] == [2] * len(plan.stages)
        return manifest.scores["all"]

    return run


def test_the_large_height_recipe(gamus, tiny, trained_at_toy_size, monkeypatch):
    monkeypatch.setattr("reliefkit.jobs.height.train.LARGEST_EXPORT", 0)  # as at full size
    config = {"model_type": "dinov3_vit", "patch_size": 16, "intermediate_size": 32, "num_register_tokens": 4}
    sizes = tiny.model_copy(update={"encoder_config": tiny.encoder_config | config})
    scores = trained_at_toy_size("height", "height-large.toml", 64, architecture=sizes, window=96, overlap=16)
    assert scores["coverage"] == pytest.approx(0.9, abs=0.02)


def test_the_sd3_recipe(write, matched, town, tiny_sd3, trained_at_toy_size):
    for layer, values in {"lidar": matched[0], "stereo": matched[1], "rgb": town.image}.items():
        write(values[..., :160, :160], f"data/town_{layer}.tif")
    smaller = {"window": 96, "overlap": 16, "preparation": {"patch": 40}, "frechet_samples": 0}
    assert trained_at_toy_size("refine", "refine-sd3.toml", 32, architecture=tiny_sd3, **smaller)["rmse_before"] < 5


def test_the_large_landslide_recipe(landslide4sense, trained_at_toy_size):
    sizes = {"master": [8] * 4, "companion": [4] * 3, "bridge": 8, "decoder_layers": 2}
    assert set(trained_at_toy_size("landslides", "landslides-large.toml", 64, architecture=sizes)) > {"f1"}
