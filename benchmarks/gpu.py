"""Time the networks and the whole jobs on a GPU, in 512 px windows a second. The inputs are synthetic.

A network is fed as a job feeds it: from several threads, with the copies to and from the device. `large` has random
weights. A job is timed from Python, from loading its model to written files, and counts its input's pixels.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import repeats_asked, seconds, write_tiled

import reliefkit
from reliefkit.jobs.height.architecture import PRESETS
from reliefkit.jobs.height.network import build
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.writing import Layer
from reliefkit.runtime.pytorch import find_device, runner
from reliefkit.simulate.scenes import generate

WINDOW, WINDOWS, SIDE, PIXEL_SIZE = 512, 256, 8192, 0.5


def network_rate(name, device, repeats):
    network = build(PRESETS[name], pretrained=False).eval()
    network.finish()
    run, side = runner(network.to(device)), WINDOW + -WINDOW % PRESETS[name].multiple
    images = [np.random.default_rng(0).random((1, 3, side, side), np.float32)] * WINDOWS
    with ThreadPoolExecutor(16) as pool:

        def run_all():
            return [answer.shape for answer in pool.map(run, images)]

        run_all()
        return WINDOWS / seconds(run_all, repeats)


def main():
    repeats, device = repeats_asked(__doc__), find_device("auto")
    print(f"{torch.cuda.get_device_name() if device.type == 'cuda' else device}, {usable_cores()} cores\n")
    print("| What | Windows a second |\n|---|---|")
    for name in PRESETS:
        print(f"| The `{name}` height network | {network_rate(name, device, repeats):.0f} |", flush=True)
    scenes = [generate(seed=seed, size=WINDOW, pixel_size=PIXEL_SIZE) for seed in range(3)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write = partial(write_tiled, folder, side=SIDE, pixel_size=PIXEL_SIZE)
        image = write(Layer("image.tif", ("red", "green", "blue")), [scene.image for scene in scenes])
        dsm = write(Layer("dsm.tif", ("height",)), [(scene.dtm + scene.ndsm)[None] for scene in scenes])
        for job, source, model in (("height", image, "default"), ("height", image, "fast"), ("refine", dsm, "default")):
            work = partial(getattr(reliefkit, job), source, folder / job, model=model, device="auto", overwrite=True)
            rate = (SIDE / WINDOW) ** 2 / seconds(work, repeats)
            print(f"| `{job} --model {model}`, whole | {rate:.0f} |", flush=True)


if __name__ == "__main__":
    main()
