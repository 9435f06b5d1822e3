"""Time `reliefkit height` beside the paper's `large` network, in one run. Use an idle machine.

Ours is timed whole: start-up, reading, the network, and writing. The baseline is timed on its network alone,
with random weights, in 512 px windows at a stride of 384. The inputs are synthetic.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import reliefkit
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.grid import Grid
from reliefkit.raster.tiling import Window
from reliefkit.raster.writing import Layer, write_layers
from reliefkit.simulate.scenes import generate

CASES = [(1024, 0.5), (5120, 0.5), (5120, 0.3), (2048, 1.0), (10240, 0.05)]  # pixels a side, and their metres
WINDOW, STRIDE = 512, 384


def seconds(work, repeats):
    def once():
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(repeats))


def large_seconds_per_window(repeats):
    import torch

    from reliefkit.jobs.height.architecture import PRESETS
    from reliefkit.jobs.height.network import HeightNetwork
    from reliefkit.runtime.pytorch import runner

    torch.set_num_threads(usable_cores())
    network = HeightNetwork(PRESETS["large"], pretrained=False).eval()
    network.encoder.merge_adapters()
    run = partial(runner(network), np.random.default_rng(0).random((1, 3, WINDOW, WINDOW), np.float32))
    run()
    return seconds(run, repeats)


def write_scene(folder, side, pixel_size):
    grid = Grid.north_up((side, side), pixel_size)
    images = [generate(seed=seed, size=1024, pixel_size=pixel_size).image for seed in range(3)]
    blocks = ((block, [images[index % 3]]) for index, block in enumerate(Window.whole(grid.shape).blocks(1024)))
    write_layers(folder, grid, [Layer("synthetic.tif", ("red", "green", "blue"))], blocks)
    return folder / "synthetic.tif"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    per_window = large_seconds_per_window(repeats)
    baseline = STRIDE**2 / 1e6 / per_window
    print(f"{usable_cores()} cores. `large` in PyTorch: {per_window:.2f} s a window, {baseline:.4f} MP/s\n")
    print("| Input | Command, s | MP/s | Times `large` | Python, s |\n|---|---|---|---|---|")
    for side, pixel_size in CASES:
        with tempfile.TemporaryDirectory() as folder:
            image, out = write_scene(Path(folder), side, pixel_size), Path(folder, "out")
            words = [
                sys.executable,
                "-m",
                "reliefkit",
                "height",
                os.fspath(image),
                "-o",
                out,
                "--overwrite",
                "-q",
            ]
            command = seconds(partial(subprocess.run, words, check=True), repeats)
            python = seconds(partial(reliefkit.height, image, out, overwrite=True), repeats)
        rate = side**2 / 1e6 / command
        cells = (
            f"{side**2 / 1e6:.0f} MP at {pixel_size} m",
            f"{command:.1f}",
            f"{rate:.2f}",
            f"{rate / baseline:.0f}",
        )
        print(f"| {' | '.join(cells)} | {python:.1f} |", flush=True)


if __name__ == "__main__":
    main()
