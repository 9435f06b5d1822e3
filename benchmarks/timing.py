"""What the benchmarks share: a stopwatch, and a job timed through the command line and through Python."""

import argparse
import statistics
import subprocess
import sys
import time
from functools import partial
from typing import NamedTuple

import reliefkit
from reliefkit.raster.grid import Grid
from reliefkit.raster.tiling import Window
from reliefkit.raster.writing import write_layers


def repeats_asked(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--repeats", type=int, default=3)
    return parser.parse_args().repeats


def seconds(work, repeats):
    def once():
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(repeats))


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """At the peak of the largest process."""
    processor_seconds: float


def measured(*words):
    # A child is charged its parent's memory, so a small process stands between.
    watch = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, capture_output=True)"
    watch += "; used = r.getrusage(-1); print(used.ru_maxrss, used.ru_utime + used.ru_stime)"
    started = time.perf_counter()
    peak, spent = map(float, subprocess.check_output([sys.executable, "-S", "-c", watch, *map(str, words)]).split())
    return Cost(time.perf_counter() - started, peak / (1e6 if sys.platform == "darwin" else 1e3), spent)


def time_job(job, source, repeats, **options):
    """Seconds for the whole command, and for the Python function."""
    out = source.with_name("out")
    words = [sys.executable, "-m", "reliefkit", job, source, "-o", out, "--overwrite", "--quiet"]
    words += [f"--{name}={value}" for name, value in options.items()]
    function = partial(getattr(reliefkit, job), source, out, overwrite=True, **options)
    return seconds(partial(subprocess.run, words, check=True), repeats), seconds(function, repeats)


def write_tiled(folder, layer, tiles, side, pixel_size):
    """A raster `side` pixels square, of the square `tiles` in turn."""
    grid = Grid.north_up((side, side), pixel_size)
    blocks = enumerate(Window.whole(grid.shape).blocks(tiles[0].shape[-1]))
    write_layers(folder, grid, [layer], ((block, [tiles[index % len(tiles)]]) for index, block in blocks))
    return folder / layer.file
