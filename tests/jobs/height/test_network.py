"""The paper's own claims."""

import pytest
import torch

from reliefkit import ModelError
from reliefkit.jobs.height.architecture import PRESETS
from reliefkit.jobs.height.decoder import upsample
from reliefkit.jobs.height.heads import AdaptiveBins
from reliefkit.jobs.height.network import HeightNetwork
from reliefkit.runtime.pytorch import load_weights, save_weights, trained_parameters


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def disturbed(network):
    with torch.no_grad():
        for parameter in trained_parameters(network).values():
            parameter.copy_((parameter + 0.05 * torch.randn_like(parameter)).half())
    return network.eval()


def test_large_has_the_shapes_in_the_papers_table():
    with torch.device("meta"), torch.no_grad():
        network = HeightNetwork(PRESETS["large"], pretrained=False)
        image = torch.empty(1, 3, 512, 512)
        taps = network.encoder(image)
        resampled = [stage[:2](tap) for stage, tap in zip(network.decoder.reassemble, taps, strict=True)]
        features, (full, half) = network.decoder(taps, (256, 256)), network.stem(image)
    assert network.encoder.taps == (6, 12, 18, 24)
    assert sum(p.numel() for p in network.encoder.vit.parameters()) == pytest.approx(303e6, rel=0.01)
    assert [tap.shape[1:] for tap in taps] == [(1024, 32, 32)] * 4
    assert [level.shape[1:] for level in resampled] == [
        (96, 128, 128),
        (192, 64, 64),
        (384, 32, 32),
        (768, 16, 16),
    ]
    assert features.shape[1:] == (256, 256, 256)
    assert (full.shape[1:], half.shape[1:]) == ((32, 512, 512), (64, 256, 256))
    channels = {
        network.cover.hidden[0]: (256, 128),
        network.cover.out: (128, 8),
        network.bins.head.out: (128, 96),
        network.fusion.gate.hidden[0]: (258, 64),
        network.inject.mix: (320, 256),
        network.convex_up.hidden: (448, 128),
        network.convex_up.logits: (128, 36),
    }
    assert {layer: (layer.in_channels, layer.out_channels) for layer in channels} == channels


def test_a_dinov3_encoder_runs_with_its_register_tokens(tiny):
    config = PRESETS["large"].encoder_config | {"hidden_size": 32, "intermediate_size": 64}
    config |= {"num_hidden_layers": 4, "num_attention_heads": 2}
    network = HeightNetwork(tiny.model_copy(update={"encoder_config": config}))
    answer = network(torch.rand(2, 3, 48, 80))
    assert answer.shape == (2, 9, 48, 80)
    assert len(network.encoder.adapters) == 4 * 6
    torch.testing.assert_close(answer[:, 2:].sum(1), torch.ones(2, 48, 80))


@pytest.mark.parametrize("spread", [0, 1, 1e4])
def test_bin_widths_sum_to_120_m_and_never_collapse(spread):
    head = AdaptiveBins(32, 96, 120)
    torch.nn.init.normal_(head.width_logits.weight, std=spread)
    bins = head(torch.randn(5, 32, 4, 4))
    torch.testing.assert_close(bins.widths.sum(1), torch.full((5,), 120.0))
    assert bins.widths.min() >= 120 * 0.05 / 96 / 1.05 - 1e-6


def test_head_b_gives_the_mean_and_spread_of_its_distribution():
    head = AdaptiveBins(32, 96, 120)
    with torch.no_grad():
        head.width_logits.bias.zero_()
        head.head.out.weight.zero_()
        head.head.out.bias.fill_(-50)[[0, 8]] = 0  # centres 0.625 and 10.625 m
        bins = head(torch.randn(1, 32, 2, 2))
    assert bins.mean.unique().item() == pytest.approx(5.625)
    assert bins.spread.unique().item() == pytest.approx(5)


def test_the_detail_branch_leaves_a_checkpoint_unchanged_at_step_0(tiny, tmp_path):
    plain = disturbed(HeightNetwork(tiny.model_copy(update={"detail_branch": False})))
    save_weights(plain, path := tmp_path / "weights.safetensors")
    detailed = HeightNetwork(tiny).eval()
    with pytest.raises(ModelError, match="does not fit"):
        load_weights(detailed, path)
    load_weights(detailed, path, new_parts=("stem", "inject", "convex_up"))
    image = torch.rand(2, 3, 56, 70)
    torch.testing.assert_close(detailed(image), plain(image), atol=1e-4, rtol=1e-5)


def test_gradients_reach_the_stem_and_everything_else_that_trains(tiny):
    network = HeightNetwork(tiny)
    parameters = trained_parameters(network)
    optimizer = torch.optim.Adam(parameters.values())
    for _ in range(2):  # the first step moves the layers that start at zero
        optimizer.zero_grad()
        (network(torch.rand(2, 3, 56, 56)) - torch.rand(2, 9, 56, 56)).square().mean().backward()
        optimizer.step()
    assert "stem.fine.0.weight" in parameters
    assert [name for name, p in parameters.items() if p.ndim > 1 and not p.grad.any()] == []
    assert not any(name.startswith("encoder.vit") for name in parameters)


def test_merging_the_adapters_changes_nothing(tiny):
    network, image = disturbed(HeightNetwork(tiny)), torch.rand(1, 3, 56, 56)
    before = network(image)
    network.encoder.merge_adapters()
    torch.testing.assert_close(network(image), before, atol=1e-3, rtol=1e-4)


def test_upsampling_is_the_same_in_training_and_in_use():
    values = torch.rand(2, 3, 8, 12)
    torch.testing.assert_close(upsample(values.clone().requires_grad_(), (14, 21)), upsample(values, (14, 21)))
