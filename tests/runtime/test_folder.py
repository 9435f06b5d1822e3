import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import reliefkit
from reliefkit import ModelError
from reliefkit.jobs.height.model import HeightModel, load_network
from reliefkit.runtime.folder import SHIPPED, find_model, sha256
from reliefkit.runtime.pytorch import runner
from reliefkit.simulate.scenes import generate


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED / "height/default", tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2, "job": None}, "has format 2"),
        ({"job": "refine"}, "is a model for refine"),
        ({"sha256": {"model.onnx": "0" * 64}}, "does not match its hash"),
        ({"sha256": {"../other.onnx": "0" * 64}}, "is damaged"),
        ({"input": {"window": 336}}, "is damaged"),
    ],
)
def test_a_wrong_model_is_refused(change, cause, folder):
    manifest = folder / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | change))
    with pytest.raises(ModelError, match=cause):
        HeightModel.load(find_model("height", folder))


@pytest.mark.parametrize(
    "setting",
    [{"_attn_implementation": "someone/kernel"}, {"attn_implementation": "a/b"}, {"model_type": "timm_wrapper"}],
)
def test_a_model_cannot_name_code_to_run(setting, folder):
    manifest = json.loads((folder / "model.json").read_text())
    manifest["architecture"]["encoder_config"] |= setting
    (folder / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(ModelError, match="otherwise only numbers"):
        load_network(find_model("height", folder))


def test_a_pickle_under_our_names_is_never_loaded(folder, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    manifest = json.loads((folder / "model.json").read_text())
    manifest["architecture"] = {"widths": [8, 8, 8, 8]}
    for name in manifest["sha256"]:
        (folder / name).write_bytes(pickle.dumps(Trap()))
        manifest["sha256"][name] = sha256(folder / name)
    (folder / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(ModelError, match="not a safetensors file"):
        load_network(find_model("height", folder))
    with pytest.raises(ModelError, match="not a network"):
        HeightModel.load(find_model("height", folder)).network(np.zeros(1))
    assert not (tmp_path / "ran").exists()


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(ModelError, match="Pass default"):
        find_model("height", "defualt")


def test_a_hugging_face_id_is_downloaded_without_its_other_files(folder, monkeypatch):
    asked = {}
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **rest: asked.update(rest) or folder)
    assert find_model("height", "an-organisation/height").folder == folder
    assert set(asked["allow_patterns"]) == {"model.json", "model.onnx", "weights.safetensors"}


def test_the_shipped_models_fit_their_budget():
    assert [model.manifest.job for model in reliefkit.models()] == ["height", "height", "landslides", "refine"]
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*.*")) < 60e6


def test_the_shipped_graph_is_the_shipped_weights():
    model = find_model("height", "default")
    try:
        network = load_network(model)
    except ModelError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip("Hugging Face cannot be reached")
    loaded = HeightModel.load(model)
    image = generate(size=loaded.recipe.window, pixel_size=0.6).image[None].astype(np.float32) / 255
    assert abs(loaded.network(image)[0, 0] - runner(network)(image)[0, 0]).mean() < 0.3
