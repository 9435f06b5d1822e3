import numpy as np
import pytest
import torch
from affine import Affine

import reliefkit
from reliefkit.api.training.train import pack
from reliefkit.jobs.landslides import features
from reliefkit.jobs.landslides.architecture import PRESETS
from reliefkit.jobs.landslides.model import load_network
from reliefkit.jobs.landslides.network import DualEncoderUNet
from reliefkit.runtime import onnx, pytorch
from reliefkit.simulate import slides

TEN = Affine(10, 0, 500_000, 0, -10, 5_000_000)
RECIPE = """
architecture = { master = [8, 8, 8, 8], companion = [4, 4, 4], bridge = 8, decoder_layers = 1 }
hold_out = ["b"]
farmland = 0.1
sources = [
    { share = 6, scenes = "[abc]" },
    { share = 1, scenes = "clear", labels = "clear", zoom = 1.5 },
    { share = 1, scenes = "a", labels = "none" },
    { share = 1, terrain = "a_dem.tif", generated = 1 },
]
stages = [{ crop = 64, batch = 4, steps = 90, learning_rate = 2e-2 }]
"""


def test_the_encoders_are_fused_level_by_level():
    with torch.device("meta"):
        network = DualEncoderUNet(PRESETS["large"])
    assert [block[0].in_channels for block in network.master.blocks] == [6, 2 * 64, 2 * 128, 2 * 256, 512]
    assert [block[0].in_channels for block in network.companion] == [4, 64, 128]


@pytest.mark.parametrize("preset", ["default", "single"])
def test_both_inputs_reach_the_answer(preset):
    inputs = [torch.randn(2, channels, 64, 128, requires_grad=True) for channels in (6, 4)]
    network = DualEncoderUNet(PRESETS[preset], pretrained=False)
    for inlet in network.master.inlets:  # they start at zero
        torch.nn.init.normal_(inlet.weight)
    answer = network(*inputs)
    assert answer.shape == (2, 1, 64, 128)
    assert all(gradient.any() for gradient in torch.autograd.grad(answer.sum(), inputs))


def test_a_bands_gain_changes_nothing(hills):
    gains = np.float32([0.3, 2, 5, 1e-4, 9, 1])[:, None, None]
    np.testing.assert_allclose(features.optical(hills.after * gains), features.optical(hills.after), atol=1e-3)


def test_generated_slides_lie_on_steep_ground(hills):
    slope = np.hypot(*np.gradient(hills.dem, 10))
    assert np.median(slope[hills.mask]) > 0.35
    assert not slides.generate(0, dem=np.zeros((64, 64), "float32")).mask.any()


@pytest.mark.parametrize("bands", [3, 6])
def test_farmland_is_painted_around_the_slides_and_not_over_them(bands, hills):
    image = hills.after[:bands].copy()
    painted = slides.add_farmland(image, np.random.default_rng(0), keep=hills.mask)
    change = abs(image[0] / hills.after[0] - 1)
    assert painted.mean() > 0.05 and not painted[hills.mask].any()
    assert change[painted].mean() > 0.2 and change[hills.mask].mean() < 0.02


def test_training_from_packed_arrays_learns_and_exports(write, tmp_path):
    for seed, name in enumerate("abc"):
        scene = slides.generate(seed, 128)
        write(scene.mask.astype("uint8"), f"data/{name}_mask.tif", transform=TEN)
        if name == "c":
            write(np.clip(scene.after[:3] / 8, 1, 255).astype("uint8"), "data/c_rgb.tif", transform=TEN)
            continue
        write(scene.after.astype("uint16"), f"data/{name}_s2.tif", names=features.BANDS, transform=TEN)
        write(scene.dem, f"data/{name}_dem.tif", transform=TEN)
    write(scene.before.astype("uint16"), "data/clear_s2.tif", names=features.BANDS, transform=TEN)
    (recipe := tmp_path / "recipe.toml").write_text(RECIPE)
    pack("landslides", tmp_path / "data", tmp_path / "packed", recipe=recipe, trust_data=True)

    model = reliefkit.train("landslides", tmp_path / "packed", tmp_path / "model", recipe=recipe, device="cpu")
    assert model.manifest.scores["bands and DEM"]["f1"] > 0.3
    inputs = features.optical(scene.after[:, :64])[None], features.terrain(scene.dem[:64])[None]
    exported, loaded = onnx.Runner(model.file("model.onnx")), pytorch.runner(load_network(model))
    np.testing.assert_allclose(exported(*inputs), loaded(*inputs), atol=0.02)
