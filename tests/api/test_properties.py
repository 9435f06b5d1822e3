"""The same ground gives the same answer, however it is saved and however the work is divided."""

import numpy as np
import pytest
import rasterio
from affine import Affine

import reliefkit
from reliefkit.jobs.landslides.features import BANDS
from reliefkit.measure import regions
from reliefkit.raster import writing

FOOT = 0.3048
SEEDS = range(4)


def saved_somehow(values, size, seed, write, names=()):
    """A path, and the function that turns a result back to lie as `values` do."""
    random = np.random.default_rng(seed)
    values, (rows, cols) = values.reshape(-1, *values.shape[-2:]).astype(float), values.shape[-2:]
    down, across = random.choice([1, -1], 2)
    in_feet = random.random() < 0.5
    transform = Affine(size, 0, 500_000, 0, -size, 5_000_000)
    transform @= Affine.translation(cols * (across < 0), rows * (down < 0)) @ Affine.scale(across, down)
    profile = {
        "crs": "+proj=utm +zone=33 +datum=WGS84" + " +units=ft" * in_feet,
        "transform": Affine.scale(1 / FOOT if in_feet else 1) @ transform,
        "nodata": random.choice([-9999, -32768]),
        "compress": random.choice(["none", "lzw", "deflate"]),
        "interleave": random.choice(["band", "pixel"]),
    } | [{"tiled": True, "blockxsize": 16, "blockysize": 48}, {"blockysize": 1}, {"blockysize": rows}][seed % 3]
    dtype, unit = random.choice(["int32", "float32", "float64"]), random.choice(["m", "ft"])
    scale = 2**-12 if dtype == "int32" else 1
    order = random.permutation(len(values))
    stored = values[order, ::down, ::across] / scale / (FOOT if unit == "ft" and not names else 1)
    stored = np.where(np.isnan(stored), profile["nodata"], stored.round() if scale < 1 else stored).astype(dtype)
    path = write(stored, f"{seed}.tif", names=[names[at] for at in order] if names else (), **profile)
    with rasterio.open(path, "r+") as file:
        file.scales, file.units = [scale] * len(values), [""] * len(values) if names else [unit]
    return path, lambda raster: np.asarray(raster)[::down, ::across]


@pytest.mark.parametrize(
    ("job", "layer", "tolerance"),
    [("height", "ndsm", 0.05), ("refine", "dsm", 0.01), ("terrain", "dtm", 0.01), ("landslides", "probability", 1e-3)],
)
def test_saved_another_way(job, layer, tolerance, write, town, matched, hills, tmp_path):
    values, size, names = {
        "height": (town.image[:, :150, :170], 0.5, ("red", "green", "blue")),
        "landslides": (hills.after.round(), 10, BANDS),
    }.get(job, (matched[1][:150, :170], 0.5, ()))
    run, transform = getattr(reliefkit, job), Affine(size, 0, 500_000, 0, -size, 5_000_000)
    clean = np.asarray(getattr(run(write(values, names=names, transform=transform), tmp_path / "clean"), layer))
    # The height network's 8-bit layers turn a change in a float's last digit into centimetres.
    for seed in SEEDS:
        path, turned_back = saved_somehow(values, size, seed, write, names)
        other = turned_back(getattr(run(path, tmp_path / str(seed)), layer))
        assert (np.isnan(other) == np.isnan(clean)).all(), seed
        assert np.nanmean(abs(other - clean)) < tolerance, seed


def test_blocks_and_workers_change_nothing(write, town, matched, hills, tmp_path, monkeypatch):
    stereo, lidar = write(matched[1], "stereo.tif"), write(matched[0], "lidar.tif")
    coarse = write(hills.dem, "dem.tif", transform=Affine(10, 0, 500_000, 0, -10, 5_000_000))
    scene = write(
        hills.after.astype("uint16"), "s2.tif", names=BANDS, transform=reliefkit.Raster.open(coarse).grid.transform
    )
    runs = [
        lambda out, **o: reliefkit.height(write(town.image[:, :150, :170]), out, resolution=0.7, **o),
        lambda out, **o: reliefkit.refine(stereo, out, pixel_size=0.2, **o),
        lambda out, **o: reliefkit.landslides(scene, out, dem=coarse, **o),
        lambda out, **o: reliefkit.terrain(stereo, out, **o),
        lambda out, **o: reliefkit.align(stereo, lidar, out, **o),
        lambda out, **o: reliefkit.change(lidar, stereo, out, **o),
        lambda out, **o: reliefkit.evaluate(stereo, lidar, out, **o),
    ]
    whole = [run(tmp_path / f"whole{number}", workers=1).folder for number, run in enumerate(runs)]
    for module, name, size in ((writing, "BLOCK", 48), (regions, "BLOCK", 70)):
        monkeypatch.setattr(module, name, size)
    for number, run in enumerate(runs):
        tiled = run(tmp_path / f"tiled{number}", workers=3).folder
        for path in whole[number].glob("*.tif"):
            ours, theirs = (np.asarray(reliefkit.Raster.open(file)) for file in (tiled / path.name, path))
            # Sums in another order may round a few pixels to the next step.
            np.testing.assert_allclose(ours, theirs, atol=1.01 * writing.PRECISION, err_msg=str(path))
