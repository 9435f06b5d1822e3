"""Where each command's time goes, and how its time and memory grow. The inputs are synthetic. Use an idle machine.

`split` runs the commands on a small and a large input, and adds up the processor time of each part over all threads.
`memory` runs them at 40 and 400 MP, and `striped` likewise on strips. There, and in `gdal`, the networks are taken out.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from functools import partial, wraps
from importlib import import_module
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from timing import measured, seconds

TILE = 1024
JOBS = {
    "height": ["height", "rgb.tif", "--model", "fast"],
    "refine": ["refine", "dsm.tif"],
    "landslides": ["landslides", "s2.tif", "--pixel-size", "10"],
    "terrain": ["terrain", "dsm.tif"],
    "align": ["align", "later.tif", "dsm.tif"],
    "change": ["change", "dsm.tif", "later.tif"],
    "objects": ["objects", "ndsm.tif"],
    "evaluate": ["evaluate", "later.tif", "dsm.tif"],
}
PARTS = {
    "reading": [("raster.reading", "Raster", "read_stored")],
    "network": [("runtime.onnx", "Runner", "__call__")],
    "blending": [("raster.blocks", "BlockStore", "read")],
    "writing": [("raster.writing", None, "write_layers"), ("raster.writing", "_Draft", "finish")],
}


def write_inputs(folder, side, names, striped=False):
    """One town and one hillside, mirrored over and over, on rolling ground."""
    from reliefkit.jobs.landslides.features import BANDS
    from reliefkit.simulate import scenes, slides

    town, hills = scenes.generate(size=TILE // 2), slides.generate(size=TILE // 2)
    cols, random = np.arange(side), np.random.default_rng(0)

    def strip(values):
        square = np.pad(values, ((0, 0), (0, TILE // 2), (0, TILE // 2)), "symmetric")
        return np.tile(square, -(-side // TILE))[..., :side]

    def dsm(top):
        ground = 300 + 25 * np.outer(np.sin((top + np.arange(TILE)) / 410), np.cos(cols / 530))
        return ground.astype("float32") + ndsm

    ndsm, noise = strip(town.ndsm[None]), strip(random.normal(0, 0.2, (1, *town.ndsm.shape)).astype("float32"))
    makers = {
        "rgb.tif": lambda top: strip(town.image),
        "s2.tif": lambda top: strip(hills.after.astype("uint16")),
        "ndsm.tif": lambda top: ndsm,
        "dsm.tif": dsm,
        "later.tif": lambda top: dsm(top) + noise - 5 * (cols % 2000 < 50).astype("float32"),
    }
    for name in set(names) & set(makers):
        first = makers[name](0)
        profile = {"crs": "EPSG:32633", "transform": Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000), "dtype": first.dtype}
        profile |= {"tiled": not striped, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
        with rasterio.open(folder / name, "w", "GTiff", side, side, len(first), **profile) as file:
            file.descriptions = BANDS if name == "s2.tif" else file.descriptions
            for top in range(0, side, TILE):
                rows = min(TILE, side - top)
                file.write(makers[name](top)[:, :rows], window=((top, top + rows), (0, side)))


def command(job, folder, *switches):
    words = [folder / word if word.endswith(".tif") else word for word in JOBS[job]]
    return [sys.executable, __file__, *switches, "--", *words, "-o", folder / job, "--overwrite", "--quiet"]


def without_network(_, first, *rest):
    """An answer of the right shape that costs nothing, and is as hard to compress as a real one."""
    channels = {0: 9, 1: 1, 4: 2}[len(rest)]
    source = rest[2][:, 1:2] if len(rest) == 4 else first[:, :1] * (0.05 if rest else 10)
    return np.broadcast_to(source, (1, channels, *first.shape[2:]))


def run_command(switches, words):
    """In a process of its own. With `timed`, it prints the processor seconds of each part."""
    from reliefkit.cli import app

    import_module(f"reliefkit.api.{words[0]}")
    spent, lock = Counter({"start-up": time.process_time()}), threading.Lock()

    def timed(function, part):
        @wraps(function)
        def call(*arguments, **options):
            started = time.thread_time()
            answer = function(*arguments, **options)
            with lock:
                spent[part] += time.thread_time() - started
            return answer

        return call

    if "hollow" in switches and words[0] in ("height", "refine", "landslides"):
        import_module("reliefkit.runtime.onnx").Runner.__call__ = without_network
    for part, places in PARTS.items() if "timed" in switches else ():
        for module, owner, name in places:
            holder = import_module(f"reliefkit.{module}")
            holder = getattr(holder, owner) if owner else holder
            setattr(holder, name, timed(getattr(holder, name), part))
    app(words, standalone_mode=False)
    print(json.dumps(spent | Counter({"the rest": time.process_time() - spent.total()})))


def split(jobs):
    parts = ["start-up", *PARTS, "the rest"]
    print(f"| Command | MP | Seconds | From Python | {' | '.join(parts)} |\n{'|---' * (4 + len(parts))}|")
    for side in (1024, 4096):
        with tempfile.TemporaryDirectory() as name:
            write_inputs(folder := Path(name), side, [word for job in jobs for word in JOBS[job]])
            for job in jobs:
                started = time.perf_counter()
                spent = Counter(json.loads(subprocess.check_output(command(job, folder, "timed"))))
                took = time.perf_counter() - started
                shares = " | ".join(f"{spent[part] / spent.total():.0%}" for part in parts)
                print(
                    f"| {job} | {side**2 / 1e6:.0f} | {took:.1f} | {in_python(job, folder):.1f} | {shares} |",
                    flush=True,
                )


def in_python(job, folder):
    import reliefkit

    paths = [folder / word for word in JOBS[job] if word.endswith(".tif")]
    options = {"height": {"model": "fast"}, "landslides": {"pixel_size": 10}}.get(job, {})
    return seconds(partial(getattr(reliefkit, job), *paths, folder / job, overwrite=True, **options), 1)


def memory(jobs, striped=False):
    print("| Command | 40 MP: processor s | Peak MB | 400 MP: processor s | Peak MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        for folder, side in ((small, 6325), (large, 20_000)):
            write_inputs(Path(folder), side, [word for job in jobs for word in JOBS[job]], striped)
        for job in jobs:
            costs = (measured(*command(job, Path(folder), "hollow")) for folder in (small, large))
            cells = " | ".join(f"{cost.processor_seconds:.0f} | {cost.megabytes:.0f}" for cost in costs)
            print(f"| {job} | {cells} |", flush=True)
            shutil.rmtree(Path(large, job))


def striped(jobs):
    memory(jobs, striped=True)


def gdal(jobs):
    """GDAL decodes the input once, and makes the same COGs from uncompressed copies, on all cores."""
    print("| Command | Seconds | GDAL alone | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        write_inputs(folder := Path(name), 6325, [word for job in jobs for word in JOBS[job]])
        for job in (job for job in jobs if job in ("height", "refine", "landslides")):
            ours, plain = measured(*command(job, folder, "hollow")).seconds, folder / "plain.tif"
            with rasterio.open(folder / JOBS[job][1], num_threads="all_cpus") as file:
                theirs = seconds(file.read, 1)
            options = {"compress": "deflate", "level": 1, "num_threads": "all_cpus"}
            for path in (folder / job).glob("*.tif"):
                rasterio.shutil.copy(path, plain, driver="GTiff", tiled=True, blockxsize=512, blockysize=512)
                how = "nearest" if path.stem in ("classes", "filled", "mask") else "average"
                theirs += seconds(
                    partial(rasterio.shutil.copy, plain, path, "COG", overview_resampling=how, **options), 1
                )
            print(f"| {job} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.1f} |", flush=True)


if __name__ == "__main__":
    if "--" in sys.argv:
        run_command(sys.argv[1 : sys.argv.index("--")], sys.argv[sys.argv.index("--") + 1 :])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("table", choices=("split", "memory", "striped", "gdal"))
        parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
        arguments = parser.parse_args()
        globals()[arguments.table](arguments.jobs)
