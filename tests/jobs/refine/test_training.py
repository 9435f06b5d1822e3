import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import reliefkit
from reliefkit.api.training.train import pack, read_recipe
from reliefkit.jobs.refine import diagnostics
from reliefkit.jobs.refine.model import RefineModel, load_network, on_pytorch
from reliefkit.jobs.refine.pairs import Pair, fill_small_holes, levelled, split_site
from reliefkit.jobs.refine.recipe import Preparation
from reliefkit.jobs.refine.sampling import Mode
from reliefkit.jobs.refine.train import Training
from reliefkit.jobs.refine.validation import predict_pair
from reliefkit.runtime.folder import find_model
from reliefkit.training.devices import accelerator_for

PIXEL = "architecture = {widths = [8, 8, 8, 8], blocks = [0, 1, 1, 1]}"
STAGED = [f'{{trains = "{part}", crop = 32, batch = 2, steps = 3}}' for part in ("backbone", "image", "dsm")]


@pytest.fixture
def recipe(tmp_path, write, matched, town):
    truth, dsm = (layer[:160, :160] for layer in matched)
    layers = {"town_lidar": truth, "town_first_stereo": dsm + 31, "town_rgb": town.image[:, :160, :160]}
    layers |= {"town_ndsm": town.ndsm[:160, :160], "town_dtm": town.dtm[:160, :160]}
    for name, values in layers.items():
        write(values, f"data/{name}.tif")
    lines = [PIXEL, "window = 96\noverlap = 16\nscene = 96\npreparation.patch = 40", f"stages = [{', '.join(STAGED)}]"]
    lines += ['sources = [{share = 1, pairs = "*"}, {share = 1, surfaces = "town"}, {share = 1, generated = "city"}]']
    (path := tmp_path / "recipe.toml").write_text("\n".join(lines))
    return path


def test_training_runs_from_packed_arrays_without_gdal_and_onnx_agrees_with_pytorch(recipe, matched, tmp_path):
    pack("refine", tmp_path / "data", tmp_path / "packed", recipe=recipe, trust_data=True)
    script = (
        "import sys; sys.modules['rasterio'] = sys.modules['pyproj'] = None; import reliefkit\n"
        "reliefkit.train('refine', 'packed', 'model', recipe='recipe.toml', device='cpu')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    model = RefineModel.load(find_model("refine", tmp_path / "model"))
    scores = model.source.manifest.scores
    assert set(scores) == {"all", "town", "town, with image", "town, test", "town, test, with image"}
    assert scores["town"]["coverage"] == pytest.approx(0.9, abs=0.01)
    assert scores["town"]["rmse_before"] < 10 and "rmse_in_voids" in scores["town, test"]
    assert b".py" not in model.source.file("model.onnx").read_bytes()

    pair = Pair("town", 0.5, matched[1][:70, :100], matched[0][:70, :100], None)
    networks = model.network, on_pytorch(load_network(model.source))
    np.testing.assert_allclose(*(predict_pair(pair, n, model.recipe, Mode(3), False, 1) for n in networks), atol=0.05)


def test_sd3_trains_in_three_stages_and_samples(recipe, tiny_sd3, tmp_path, monkeypatch):
    lines = ['architecture.kind = "sd3"', "architecture.control_blocks = 2", "frechet_samples = 3"]
    for part in ("transformer", "vae"):
        lines += [f"architecture.{part}.{key} = {json.dumps(value)}" for key, value in getattr(tiny_sd3, part).items()]
    recipe.write_text(recipe.read_text().replace(PIXEL, "\n".join(lines)))
    config = transformers.Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1)
    monkeypatch.setattr(diagnostics, "download", lambda *_, **__: transformers.Dinov2Model(config))

    pack("refine", tmp_path / "data", tmp_path / "packed", recipe=recipe)
    training = Training(read_recipe("refine", recipe), tmp_path / "packed", tmp_path, accelerator_for("cpu"), None)
    before = {name: values.clone() for name, values in training.network.named_parameters()}
    training.run(tmp_path / "logs")
    after = dict(training.network.named_parameters())
    for number, part in enumerate(("backbone", "image_control", "dsm_control"), 1):
        trained = {k: v for k, v in load_file(tmp_path / f"stage_{number}.safetensors").items() if k in after}
        assert {name.partition(".")[0] for name in trained} == {part}
        assert all(torch.equal(after[name], values) for name, values in trained.items())  # frozen from then on
        assert any(not torch.equal(before[name], values) for name, values in trained.items())
    assert all(torch.equal(after[name], before[name]) for name in after if name.startswith("vae"))

    (folder := tmp_path / "model").mkdir()
    training.save(folder)
    scores = json.loads((folder / "model.json").read_text())["scores"]
    assert scores["VAE round trip"]["rmse"] > 0.5 and scores["backbone"]["frechet_distance"] > 0
    data = tmp_path / "data"
    result = reliefkit.refine(
        data / "town_lidar.tif", tmp_path / "out", image=data / "town_rgb.tif", model=folder, steps=3, samples=2
    )
    assert np.isfinite(result.dsm).all() and np.mean(result.spread) > 0


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("crop = 32", "crop = 40", "multiple of 16"),
        ('"dsm"', '"image"', "last stage must train"),
        ('pairs = "*"', 'pairs = "other"', r"holds no other_stereo\.tif"),
        ("patch = 40", "patch = 400", "Name a site in hold_out"),
    ],
)
def test_a_wrong_recipe_is_refused_before_training(old, new, cause, recipe, tmp_path):
    recipe.write_text(recipe.read_text().replace(old, new))
    with pytest.raises(reliefkit.InputError, match=cause):
        reliefkit.train("refine", tmp_path / "data", tmp_path / "model", recipe=recipe)
    assert not (tmp_path / "model/model.json").exists()


def test_the_offset_is_the_mode_even_where_most_of_a_site_is_forest():
    random = np.random.default_rng(0)
    canopy = np.where(random.random((200, 200)) < 0.7, random.uniform(3, 20, (200, 200)), 0)
    pair = levelled(Pair("site", 0.5, canopy - 37.3, 0 * canopy, None))
    np.testing.assert_allclose(pair.stereo, canopy, atol=0.03)


def test_only_holes_under_800_pixels_are_filled():
    reference = np.full((100, 100), 7.0)
    reference[5:22, 5:52] = reference[50:70, 50:90] = np.nan
    filled = fill_small_holes(reference)
    np.testing.assert_allclose(filled[:50], 7)
    assert np.isnan(filled).sum() == 800


def test_the_worst_tenth_is_dropped_and_the_rest_split_by_ground():
    error = np.arange(100.0).reshape(10, 10).repeat(8, axis=0).repeat(8, axis=1)
    pairs = [Pair("site", 0.5, sign * error, 0 * error, None) for sign in (1, -1)]
    split = split_site(pairs, Preparation(patch=8))
    sides = [[pair.scored for pair in side] for side in (split.train, split.validation, split.test)]
    assert [side[0].sum() // 64 for side in sides] == [63, 9, 18]
    assert all((first == second).all() for first, second in sides)
    assert (sum(side[0] for side in sides) == (error < 90)).all()
    held_out = split_site(pairs, Preparation(patch=8, hold_out=("s*",)))
    assert (len(held_out.train), len(held_out.validation), len(held_out.test)) == (0, 2, 0)
