"""Time `reliefkit landslides` beside a standard U-Net, in one run. Use an idle machine.

Ours is timed whole: start-up, reading, the network, the inventory and writing. The baseline is timed on its network
alone, with random weights, in 512 px windows that do not overlap. The inputs are synthetic.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import torch
from timing import measured, repeats_asked, seconds
from torch import nn

import reliefkit
from reliefkit.jobs.landslides.features import BANDS
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.grid import Grid
from reliefkit.raster.tiling import Window
from reliefkit.runtime.pytorch import runner
from reliefkit.simulate import slides

SIDES, WINDOW = (1024, 3072, 10_980), 512


def block(channels, width):
    halves = (
        (nn.Conv2d(inputs, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()) for inputs in (channels, width)
    )
    return nn.Sequential(*(layer for half in halves for layer in half))


class UNet(nn.Module):
    def __init__(self, channels=14, widths=(64, 128, 256, 512, 1024)):
        super().__init__()
        self.down = nn.ModuleList(map(block, (channels, *widths), widths))
        self.doublings = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.up = nn.ModuleList(block(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, x):
        skips = []
        for level in self.down:
            skips.append(level(nn.functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for doubling, level in zip(self.doublings, self.up, strict=True):
            x = level(torch.cat([doubling(x), skips.pop()], 1))
        return self.head(x)


def write_scene(folder, side):
    """Six bands at 10 m and a DEM at 30 m, of one generated scene mirrored over and over."""
    scene = slides.generate(size=768)
    for name, values, size, names in (
        ("s2", scene.after, 10, BANDS),
        ("dem", scene.dem[None, 1::3, 1::3], 30, ["height"]),
    ):
        tile = np.pad(values, ((0, 0), *[(0, values.shape[1])] * 2), "symmetric").astype("uint16")
        grid = Grid.north_up((side, side), 10).coarsened((size / 10, size / 10))
        profile = {"transform": grid.transform, "dtype": "uint16", "tiled": True, "compress": "deflate", "zlevel": 1}
        with rasterio.open(folder / f"{name}.tif", "w", "GTiff", *grid.shape, len(tile), **profile) as file:
            file.descriptions = names
            for window in Window.whole(grid.shape).blocks(tile.shape[1]):
                file.write(Window.whole(window.shape).cut(tile), window=window.ranges)
    return folder / "s2.tif", folder / "dem.tif"


def main():
    repeats = repeats_asked(__doc__)
    torch.set_num_threads(usable_cores())
    network = UNet().eval().to(memory_format=torch.channels_last)
    run, image = runner(network), np.random.default_rng(0).random((1, 14, WINDOW, WINDOW), np.float32)
    run(image[..., :128, :128])
    baseline = WINDOW**2 / 1e6 / seconds(partial(run, image), repeats)
    millions = sum(parameter.numel() for parameter in network.parameters()) / 1e6
    print(f"{usable_cores()} cores. A U-Net of {millions:.0f} M parameters in PyTorch: {baseline:.4f} MP/s\n")
    print("| Input | Command, s | Peak MB | MP/s | Times the U-Net | Python, s |\n|---|---|---|---|---|---|")
    for side in SIDES:
        with tempfile.TemporaryDirectory() as name:
            scene, dem = write_scene(folder := Path(name), side)
            took, megabytes, _ = measured(
                sys.executable, "-m", "reliefkit", "landslides", scene, "--dem", dem, "-o", folder / "a"
            )
            call = partial(reliefkit.landslides, scene, folder / "b", dem=dem, overwrite=True)
            python = f"{seconds(call, repeats):.1f}" if side < SIDES[-1] else ""
        rate = side**2 / 1e6 / took
        print(
            f"| {side:,} px | {took:.1f} | {megabytes:.0f} | {rate:.2f} | {rate / baseline:.0f} | {python} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
