import diffusers
import pytest
import torch

from reliefkit.jobs.refine import losses, sd3
from reliefkit.jobs.refine.architecture import PRESETS, PixelSizes
from reliefkit.jobs.refine.network import build
from reliefkit.jobs.refine.patch import DSM_CHANNELS
from reliefkit.jobs.refine.recipe import LossWeights


def billions(module):
    return sum(parameter.numel() for parameter in module.parameters()) / 1e9


@pytest.fixture(params=["pixel", "sd3"])
def network(request, tiny_sd3):
    torch.manual_seed(0)
    return build(tiny_sd3 if request.param == "sd3" else PixelSizes(widths=(8, 8, 8, 8), blocks=(0, 1, 1, 1))).eval()


def inputs(network, t=0.5):
    x, dsm, image = (torch.rand(2, channels, 32, 48) for channels in (1, DSM_CHANNELS, 4))
    frame = torch.tensor([[8.0, 0.1], [3.0, -1.0]])
    return network.encode_noise(x), torch.full((2,), t), frame, network.encode_dsm(dsm), network.encode_image(image)


@torch.no_grad()
def shaken(network):
    for parameter in network.parameters():
        parameter += 0.05 * torch.randn_like(parameter) * parameter.requires_grad
    return network


def test_pruning_halves_sd3():
    with torch.device("meta"):
        whole = diffusers.SD3Transformer2DModel(**PRESETS["sd3"].transformer)
        backbone = sd3.Backbone(whole)
        control = sd3.ControlNet(backbone.stream, PRESETS["sd3"].control_blocks)
    assert billions(whole) == pytest.approx(2.028, abs=0.001)
    assert billions(backbone) == pytest.approx(1.03, abs=0.005)
    assert billions(control) == pytest.approx(0.55, abs=0.01)


@torch.no_grad()
def test_pruned_sd3_is_a_checkpoint_with_no_text(tiny_sd3, tmp_path):
    whole = diffusers.SD3Transformer2DModel(**tiny_sd3.transformer)
    for parameter in whole.time_text_embed.text_embedder.parameters():
        parameter.zero_()
    whole.save_pretrained(tmp_path / "transformer")
    diffusers.AutoencoderKL(**tiny_sd3.vae).save_pretrained(tmp_path / "vae")
    pruned = build(tiny_sd3.model_copy(update={"checkpoint": str(tmp_path)}))
    x, t, frame, dsm, image = inputs(pruned, t=0.25)
    toward_noise = whole(x, torch.zeros(2, 0, 8), torch.zeros(2, 8), timestep=1000 * (1 - t)).sample
    # New ControlNets add nothing.
    torch.testing.assert_close(pruned(x, t, frame, dsm, image)[:, :-1], x - 0.75 * toward_noise)


def test_sd3_sees_a_void_as_the_sentinel(tiny_sd3):
    network, dsm = build(tiny_sd3), torch.rand(1, DSM_CHANNELS, 16, 16)
    dsm[:, 0] = 0
    torch.testing.assert_close(network.encode_dsm(dsm), network.encode(torch.full((1, 1, 16, 16), -1.0)))


def test_every_input_counts(network):
    arguments = inputs(shaken(network))
    answer = network(*arguments)
    for index in range(5):
        changed = [value * (1.5 if at == index else 1) for at, value in enumerate(arguments)]
        assert not torch.allclose(network(*changed), answer, atol=1e-6), index


def test_a_missing_image_is_the_same_as_none(network):
    x, t, frame, dsm, image = inputs(shaken(network))
    without = network(x, t, frame, dsm, None)
    torch.testing.assert_close(network(x, t, frame, dsm, network.encode_image(torch.zeros(2, 4, 32, 48))), without)
    torch.testing.assert_close(network(x, t, frame, dsm, image[:1])[1], without[1])


def test_the_velocity_loss_weighs_patches_by_their_scale(network):
    batch = {"target": torch.rand(1, 1, 32, 32), "noise": torch.randn(1, 1, 32, 32), "t": torch.tensor([0.3])}
    batch |= {"scored": torch.ones(1, 1, 32, 32), "frame": torch.tensor([[3.0, 0.0]]), "weight": torch.ones(1)}
    target, noise = network.encode(batch["target"]), network.encode_noise(batch["noise"])
    x = 0.7 * noise + 0.3 * target
    velocity = (network(x, batch["t"], batch["frame"], None, None)[:, :-1] - x) / 0.7
    expected = 9 / 4 * (velocity - (target - noise)).square().mean()
    torch.testing.assert_close(losses.total(network, batch, LossWeights(), mean_square_s=4), expected)
