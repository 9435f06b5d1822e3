import math

import numpy as np
import pytest
import torch

from reliefkit import InputError
from reliefkit.jobs.height import labels, losses
from reliefkit.jobs.height.network import HeightNetwork
from reliefkit.jobs.height.recipe import LossWeights
from reliefkit.raster.classes import Cover

KNOWN = torch.ones(1, 1, 32, 32)
RAMP = torch.arange(32.0).expand(1, 1, 32, 32)


def test_balanced_l1_weights_bands_by_inverse_root_frequency():
    target = torch.zeros(1, 1, 1, 10)
    target[..., 0] = 30
    # One tall pixel weighs three times each of the nine low ones.
    assert losses.balanced_l1(0 * target, target, torch.ones_like(target)) == pytest.approx(30 * 3 / (3 + 9))


def test_scale_invariant_loss_forgives_most_of_a_common_factor():
    doubled = 2 * (RAMP + 1) - 1
    assert losses.scale_invariant(doubled, RAMP, KNOWN) == pytest.approx(math.log(2) * 0.15**0.5, rel=1e-3)


def test_shape_losses_ignore_an_offset_but_not_a_slope():
    assert losses.gradient(RAMP + 5, RAMP, KNOWN) == 0
    assert losses.gradient(RAMP, 0 * RAMP, KNOWN) == pytest.approx((1 + 2 + 4 + 8) / 4 / 2)
    assert losses.normals(RAMP + 5, RAMP, KNOWN, 1) == pytest.approx(0, abs=1e-6)
    assert losses.normals(RAMP, 0 * RAMP, KNOWN, 1) == pytest.approx(1 - math.cos(math.pi / 4))


@pytest.mark.parametrize(("class_id", "expected"), [(1, 0.5), (2, 0.5), (4, 0.5), (5, 0.5), (3, 0), (7, 0), (8, 0)])
def test_flatness_applies_only_to_flat_ground(class_id, expected):
    allowed = torch.from_numpy(labels.from_ids(np.full((1, 1, 32, 32), class_id), "ids"))
    assert losses.flatness(RAMP, allowed) == expected


@pytest.mark.parametrize(("class_id", "choices"), [(3, 1), (8, 2), (9, 6), (10, 6), (7, 8)])
def test_a_partial_label_accepts_any_of_its_classes(class_id, choices):
    allowed = torch.from_numpy(labels.from_ids(np.full((1, 1, 2, 2), class_id), "ids"))
    loss = losses.partial_cross_entropy(torch.zeros(1, 8, 2, 2), allowed)
    assert loss == pytest.approx(-math.log(choices / 8), abs=1e-6)


def test_an_unknown_class_id_is_refused():
    with pytest.raises(InputError, match="class id 17"):
        labels.from_ids(np.array([1, 17]), "ids")


@pytest.mark.parametrize("has_heights", [True, False])
@pytest.mark.parametrize("has_classes", [True, False])
def test_each_head_learns_from_just_the_labels_that_exist(has_heights, has_classes, tiny):
    network = HeightNetwork(tiny)
    target = torch.full((1, 1, 56, 56), 9.0 if has_heights else math.nan)
    allowed = torch.full((1, 1, 56, 56), labels.bits(Cover.BUILDING) * has_classes, dtype=torch.uint8)
    losses.total(
        network.outputs(torch.rand(1, 3, 56, 56)), target, allowed, LossWeights(rmse=1, pooled_rmse=1), 0.5
    ).backward()
    assert all(p.grad.isfinite().all() for p in network.parameters() if p.grad is not None)
    assert network.regression.head.out.weight.grad.any() == has_heights
    assert network.cover.out.weight.grad.any() == has_classes


def test_pooled_rmse_counts_the_worst_crop_most():
    height, zeros = torch.tensor([1.0, 7.0, 99.0]).view(3, 1, 1, 1), torch.zeros(3, 1, 1, 1)
    known = (height < 99).float()
    assert losses.rmse(height, zeros, known).item() == pytest.approx(4)
    assert losses.pooled_rmse(height, zeros, known).item() == pytest.approx(5)
