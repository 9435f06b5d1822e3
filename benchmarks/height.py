"""Time `reliefkit height` beside the paper's `large` network, in one run. Use an idle machine.

Ours is timed whole: start-up, reading, the network, and writing. The baseline is timed on its network alone,
with random weights, in 512 px windows at a stride of 384. The inputs are synthetic.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import repeats_asked, seconds, time_job, write_tiled

from reliefkit.jobs.height.architecture import PRESETS
from reliefkit.jobs.height.network import HeightNetwork
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.writing import Layer
from reliefkit.runtime.pytorch import runner
from reliefkit.simulate.scenes import generate

# A model, pixels a side, and their metres.
CASES = [("default", *case) for case in ((1024, 0.5), (2048, 0.3), (1024, 1.0))]
CASES += [("fast", *case) for case in ((1024, 0.5), (5120, 0.5), (5120, 0.3), (3072, 1.0))]
WINDOW, STRIDE = 512, 384


def large_seconds_per_window(repeats):
    torch.set_num_threads(usable_cores())
    network = HeightNetwork(PRESETS["large"], pretrained=False).eval()
    network.encoder.merge_adapters()
    run, image = runner(network), np.random.default_rng(0).random((1, 3, WINDOW, WINDOW), np.float32)
    run(image[..., :128, :128])
    return seconds(partial(run, image), repeats)


def main():
    repeats = repeats_asked(__doc__)
    per_window = large_seconds_per_window(repeats)
    baseline = STRIDE**2 / 1e6 / per_window
    print(f"{usable_cores()} cores. `large` in PyTorch: {per_window:.2f} s a window, {baseline:.4f} MP/s\n")
    print("| Model | Input | Command, s | MP/s | Times `large` | Python, s |\n|---|---|---|---|---|---|")
    for model, side, pixel_size in CASES:
        tiles = [generate(seed=seed, size=512, pixel_size=pixel_size).image for seed in range(3)]
        with tempfile.TemporaryDirectory() as folder:
            image = write_tiled(Path(folder), Layer("synthetic.tif", ("red", "green", "blue")), tiles, side, pixel_size)
            command, python = time_job("height", image, repeats, model=model)
        megapixels = side**2 / 1e6
        rate = megapixels / command
        cells = (
            model,
            f"{megapixels:.0f} MP at {pixel_size} m",
            f"{command:.1f}",
            f"{rate:.2f}",
            f"{rate / baseline:.0f}",
        )
        print(f"| {' | '.join(cells)} | {python:.1f} |", flush=True)


if __name__ == "__main__":
    main()
