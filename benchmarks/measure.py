"""Time `terrain`, `align` and `grid` beside their peers, as whole commands, in one run. Use an idle machine.

The inputs are synthetic, so the truth is known. Every tool has its default settings.
"""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import laspy
import numpy as np
import pyproj
import rasterio
from affine import Affine
from timing import measured, seconds

import reliefkit
from reliefkit.simulate.scenes import generate

SIDES, PIXEL, TILE = (1000, 5000), 0.5, 1000
CORNER = Affine(PIXEL, 0, 500_000, 0, -PIXEL, 5_000_000)
SHIFT = np.array([1.37, -2.21, 0.83])
OURS = (sys.executable, "-m", "reliefkit")
XDEM = """
import json, sys, xdem
moving, reference = xdem.DEM(sys.argv[1]), xdem.DEM(sys.argv[2])
fit = xdem.coreg.NuthKaab()
fit.fit_and_apply(reference, moving).to_file(sys.argv[3] + ".tif")
json.dump([float(value) for value in fit.to_translations()], open(sys.argv[3], "w"))
"""
# The command of cars-rasterize 0.3.0 fails as it stands: it gives one resolution to a kernel that wants two.
LAS2TIF = """
import rasterize
from cars_rasterize import las2tif
kernel = rasterize.pc_to_dsm
rasterize.pc_to_dsm = lambda *words: kernel(*words[:7], (words[7],) * 2, *words[8:])
las2tif.console_script()
"""


def scene(side):
    """Hills, and towns and a forest on them."""
    tiles = [
        generate(kind, seed=seed, size=TILE).ndsm
        for seed, kind in enumerate(("town", "forest", "city")[: side // TILE])
    ]
    count, (rows, cols) = side // TILE, np.ogrid[:side, :side]
    ground = 300 + 25 * np.sin(rows / 410) * np.cos(cols / 530) + 4 * np.sin((rows + 2 * cols) / 170)
    return ground, np.block([[tiles[(row + col) % len(tiles)] for col in range(count)] for row in range(count)])


def save(path, values, transform=CORNER):
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "dtype": "float32", "nodata": -32768}
    with rasterio.open(path, "w", "GTiff", *values.shape, 1, "EPSG:32633", transform, **layout) as file:
        file.write(values.astype("float32"), 1)
    return path


def error_of(path, truth):
    """The RMSE at the centres of the truth's pixels, whatever the result's own grid."""
    with rasterio.open(path) as file:
        values = file.read(1, masked=True).filled(np.nan)
        rows, cols = np.mgrid[2 : len(truth) - 2 : 3, 2 : len(truth) - 2 : 3]
        across, down = ~file.transform @ CORNER @ (cols + 0.5, rows + 0.5)
    return np.sqrt(np.nanmean((values[down.astype(int), across.astype(int)] - truth[rows, cols]) ** 2))


def terrain(folder, peers, ground, ndsm):
    dsm = save(folder / "dsm.tif", ground + ndsm)
    runs = [
        ("reliefkit", measured(*OURS, "terrain", dsm, "-o", folder / "ours"), error_of(folder / "ours/dtm.tif", ground))
    ]
    runs.append(
        (
            "bulldozer",
            measured(peers / "bulldozer", "-dsm", dsm, "-out", folder / "b"),
            error_of(folder / "b/dtm.tif", ground),
        )
    )
    cost = measured(peers / "dsm2dtm", "--dsm", dsm, "--out_dir", folder / "d")
    runs.append(("dsm2dtm", cost, error_of(next((folder / "d").glob("*.tif")), ground)))
    return runs, partial(reliefkit.terrain, dsm, folder / "python")


def align(folder, peers, ground, ndsm):
    moved = ground + ndsm - SHIFT[2] + np.random.default_rng(0).normal(0, 0.3, ground.shape)
    moved[: len(moved) // 5] -= 6
    paths = (
        save(folder / "moving.tif", moved, Affine.translation(*-SHIFT[:2]) @ CORNER),
        save(folder / "fixed.tif", ground + ndsm),
    )
    cost = measured(*OURS, "align", *paths, "-o", folder / "ours")
    report = json.loads((folder / "ours/report.json").read_text())
    runs = [("reliefkit", cost, np.linalg.norm(SHIFT - [report[axis] for axis in ("dx", "dy", "dz")]))]
    cost = measured(peers / "python", "-c", XDEM, *paths, folder / "xdem")
    runs.append(("xdem", cost, np.linalg.norm(SHIFT - json.loads((folder / "xdem").read_text()))))
    return runs, partial(reliefkit.align, *paths, folder / "python")


def grid(folder, peers, ground, ndsm):
    """One point in each pixel. The peer makes only a DSM, and ours a DTM and an nDSM besides."""
    header, random = laspy.LasHeader(point_format=1, version="1.2"), np.random.default_rng(0)
    header.scales, header.offsets = [0.01] * 3, [CORNER.c, CORNER.f, 0]
    header.add_crs(pyproj.CRS("EPSG:32633"))
    las = laspy.LasData(header)
    rows, cols = (at.ravel() + random.uniform(0.05, 0.95, at.size) for at in np.indices(ground.shape))
    (las.x, las.y), las.z = CORNER @ (cols, rows), (ground + ndsm).ravel()
    las.classification = np.where(ndsm.ravel() > 0, 1, 2).astype("uint8")
    las.write(cloud := folder / "cloud.laz")
    cost = measured(*OURS, "grid", cloud, "--resolution", PIXEL, "-o", folder / "ours")
    runs = [("reliefkit", cost, error_of(folder / "ours/dsm.tif", ground + ndsm))]
    cost = measured(peers / "python", "-c", LAS2TIF, cloud, folder / "cars.tif", "--resolution", PIXEL)
    runs.append(("cars-rasterize", cost, error_of(folder / "cars.tif", ground + ndsm)))
    return runs, partial(reliefkit.grid, cloud, folder / "python", resolution=PIXEL)


def main():
    jobs = {job.__name__: job for job in (terrain, align, grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="an environment with peers.txt installed")
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=list(jobs))
    arguments = parser.parse_args()
    print("| Job | Input | Tool | Seconds | Peak MB | Error, m | Times ours |\n|---|---|---|---|---|---|---|")
    for side in SIDES:
        layers = scene(side)
        for name in arguments.jobs:
            with tempfile.TemporaryDirectory() as folder:
                runs, in_python = jobs[name](Path(folder), arguments.peers.absolute() / "bin", *layers)
                start = f"| {name} | {side**2 / 1e6:.0f} MP"
                for tool, (took, megabytes, _), error in runs:
                    print(
                        f"{start} | {tool} | {took:.1f} | {megabytes:.0f} | {error:.3f} | {took / runs[0][1][0]:.1f} |"
                    )
                print(f"{start} | reliefkit, from Python | {seconds(in_python, 1):.1f} | | | |", flush=True)


if __name__ == "__main__":
    main()
