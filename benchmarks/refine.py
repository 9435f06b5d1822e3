"""Time `reliefkit refine` beside the paper's `sd3` with both ControlNets, in one run. Use an idle machine.

Ours is timed whole. The baseline is one step on one 512 px patch, with random weights, times 50; its VAE and
any overlap of patches are left out, in its favour. It needs 12 GB of memory. The inputs are synthetic.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import repeats_asked, seconds, time_job, write_tiled

from reliefkit.jobs.refine.architecture import PRESETS
from reliefkit.jobs.refine.network import build
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.writing import Layer
from reliefkit.runtime.pytorch import runner
from reliefkit.simulate import stereo
from reliefkit.simulate.scenes import generate

# Pixels a side, their metres, whether there is an image, and steps.
CASES = [
    (1024, 0.5, False, 1),
    (4096, 0.5, False, 1),
    (3072, 0.3, True, 1),
    (3072, 0.1, False, 1),
    (1024, 0.5, False, 4),
]
PATCH, STEPS = 512, 50


def sd3_seconds_per_step(repeats):
    torch.set_num_threads(usable_cores())
    with torch.device("meta"):
        network = build(PRESETS["sd3"], pretrained=False)
    network.to_empty(device="cpu").requires_grad_(False).eval()
    random = 0.02 * torch.randn(max(tensor.numel() for tensor in network.state_dict().values()))
    for tensor in network.state_dict().values():
        tensor.copy_(random[: tensor.numel()].view_as(tensor))

    def inputs(side):
        x, dsm, image = (
            np.random.default_rng(0).random((1, n, side // 8, side // 8), np.float32) for n in (16, 16, 17)
        )
        return x, np.zeros(1, np.float32), np.ones((1, 2), np.float32), dsm, image

    run = runner(network)
    run(*inputs(32))
    return seconds(partial(run, *inputs(PATCH)), repeats)


def matched(seed):
    scene, random = generate(seed=seed, size=PATCH), np.random.default_rng(seed)
    return scene.image, stereo.stereo_dsm(stereo.Site.of(scene), stereo.Pipeline.random(random), random)


def main():
    repeats = repeats_asked(__doc__)
    baseline = STEPS * sd3_seconds_per_step(repeats)
    print(f"{usable_cores()} cores. `sd3` in PyTorch: {baseline / STEPS:.1f} s a step, {baseline:.0f} s a patch\n")
    print("| Input | Command, s | Patches/s | Times `sd3` | Python, s |\n|---|---|---|---|---|")
    images, dsms = zip(*map(matched, range(3)), strict=True)
    for side, pixel_size, with_image, steps in CASES:
        with tempfile.TemporaryDirectory() as folder:
            write = partial(write_tiled, Path(folder), side=side, pixel_size=pixel_size)
            options = {"image": write(Layer("image.tif", ("red", "green", "blue")), images)} if with_image else {}
            dsm = write(Layer("synthetic.tif", ("height",), "m"), dsms)
            command, python = time_job("refine", dsm, repeats, steps=steps, **options)
        rate = (side / PATCH) ** 2 / command
        case = f"{side**2 / 1e6:.0f} MP at {pixel_size} m{', image' * with_image}{f', {steps} steps' * (steps > 1)}"
        print(f"| {case} | {command:.1f} | {rate:.2f} | {rate * baseline:,.0f} | {python:.1f} |", flush=True)


if __name__ == "__main__":
    main()
