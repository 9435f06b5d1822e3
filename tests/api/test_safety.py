"""Crashes, full disks, rival runs and files that nobody cleaned."""

import subprocess
import sys
import zipfile
from functools import partial

import numpy as np
import pytest
import rasterio
from affine import Affine

import reliefkit
from reliefkit.measure import terrain
from reliefkit.raster.blocks import BlockStore

TEN = Affine(10, 0, 500_000, 0, -10, 5_000_000)


def python(script, *words, cwd):
    return subprocess.run([sys.executable, "-c", script, *words], cwd=cwd, capture_output=True, text=True, timeout=120)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.fixture
def computed(monkeypatch):
    """The windows of `terrain` that are computed from here on, made small so that there are many."""
    monkeypatch.setattr(terrain, "WINDOW", 40)
    monkeypatch.setattr(terrain, "OVERLAP", 8)
    find, windows = terrain.Terrain._find, []
    monkeypatch.setattr(terrain.Terrain, "_find", lambda self, window: windows.append(window) or find(self, window))
    return windows


KILLED = """
import os, reliefkit, reliefkit.measure.terrain as terrain
terrain.WINDOW, terrain.OVERLAP = 40, 8
die = lambda label, done, total: done == 5 and os.kill(os.getpid(), 9)
reliefkit.terrain("dsm.tif", "out", overwrite=True, progress=die)
"""


def test_a_killed_run_harms_nothing_and_resumes(write, matched, computed, tmp_path):
    dsm = write(matched[0], "dsm.tif")
    reliefkit.terrain(dsm, tmp_path / "out")
    earlier, windows = contents(tmp_path / "out"), len(computed)
    assert python(KILLED, cwd=tmp_path).returncode == -9
    assert contents(tmp_path / "out") == earlier
    reliefkit.terrain(dsm, tmp_path / "out", overwrite=True)
    assert len(computed) == 2 * windows - 5
    assert contents(tmp_path / "out") == earlier and not list((tmp_path / "out").glob(".*"))


@pytest.mark.parametrize("job", ["height", "refine", "landslides", "terrain"])
def test_blocks_are_kept_for_the_same_run_only(job, write, town, matched, hills, tmp_path, monkeypatch):
    values = {"height": town.image, "landslides": hills.after[:3].astype("uint16")}.get(job, matched[0])[..., :64, :64]
    size, fill, fresh = 10 if job == "landslides" else 0.5, BlockStore.fill, []
    monkeypatch.setattr(
        BlockStore, "fill", lambda self, compute, n: fill(self, lambda w: fresh.append(w) or compute(w), n)
    )

    def computes(source, pixel_size=size):
        def stop(label, done, total):
            if "writing" in label:
                raise KeyboardInterrupt

        fresh.clear()
        with pytest.raises(KeyboardInterrupt):
            getattr(reliefkit, job)(source, tmp_path / "out", pixel_size=pixel_size, progress=stop)
        return bool(fresh)

    path = write(values)
    assert [computes(path), computes(path), computes(path, 1.1 * size)] == [True, False, True]
    assert computes(write(values[..., ::-1]))
    assert not contents(tmp_path / "out")


FULL = """
import resource, signal, sys, reliefkit
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for limit in map(int, sys.argv[1:]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    try:
        reliefkit.terrain("dsm.tif", "out", overwrite=True)
        print("whole")
    except reliefkit.OutputError:
        print("refused")
"""


def test_a_full_disk_is_an_error_and_leaves_the_earlier_result(write, matched, tmp_path):
    reliefkit.terrain(write(np.tile(matched[0], (2, 2)), "dsm.tif"), tmp_path / "out")
    earlier = contents(tmp_path / "out")
    # From inside the first block to inside the last tile of a draft, which is written only as the file closes.
    limits = [1000, 400_000, 1_100_000, 3_200_000, 4_190_000]
    assert python(FULL, *map(str, limits), cwd=tmp_path).stdout.split() == ["refused"] * len(limits)
    assert contents(tmp_path / "out") == earlier


def test_a_second_run_into_one_folder_is_turned_away(write, matched, tmp_path):
    dsm, refusals = write(matched[0]), []

    def rival(*_):
        with pytest.raises(reliefkit.OutputError, match="Another run") as refusal:
            reliefkit.terrain(dsm, tmp_path / "out", overwrite=True)
        refusals.append(refusal)

    result = reliefkit.terrain(dsm, tmp_path / "out", progress=rival)
    assert refusals
    np.testing.assert_array_equal(result.dtm, reliefkit.terrain(dsm, tmp_path / "alone").dtm)


def every_job(good):
    def two(job):
        return [lambda bad, out: job(bad, good, out), lambda bad, out: job(good, bad, out)]

    single = [reliefkit.height, reliefkit.refine, reliefkit.terrain, reliefkit.objects, reliefkit.grid]
    return [
        *single,
        partial(reliefkit.landslides, pixel_size=10),
        *two(reliefkit.align),
        *two(reliefkit.change),
        *two(reliefkit.evaluate),
    ]


@pytest.mark.parametrize("kind", ["truncated", "empty", "text", "nodata", "infinite", "folder", "missing"])
def test_an_unusable_file_gets_one_line_from_every_job(kind, write, matched, tmp_path):
    good, name = write(matched[0], "good.tif"), "плохой файл.tif"
    bad = tmp_path / name
    if kind in ("nodata", "infinite"):
        write(np.full((64, 64), np.nan if kind == "nodata" else np.inf, "float32"), name)
    elif kind == "folder":
        bad.mkdir()
    elif kind != "missing":
        bad.write_bytes({"truncated": good.read_bytes()[:200_000], "empty": b"", "text": b"Not found"}[kind])
    for job in every_job(good):
        with pytest.raises(reliefkit.InputError) as refusal:
            job(bad, tmp_path / "out")
        assert "\n" not in str(refusal.value) and not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("values", [np.full((1, 1), 7, "float32"), np.full((3, 1, 1), 90, "uint8")])
def test_one_pixel_gets_a_result_or_a_line(values, write, matched, tmp_path):
    for number, job in enumerate(every_job(write(matched[0], "good.tif"))):
        try:
            assert job(write(values), tmp_path / str(number)).report["figures"]
        except reliefkit.InputError as refusal:
            assert "\n" not in str(refusal)


def test_infinity_is_a_void_under_any_name(write, matched, tmp_path):
    holed, infinite = matched[0].copy(), matched[0].copy()
    holed[50:60, 70:90], infinite[50:60, 70:80], infinite[50:60, 80:90] = np.nan, np.inf, -np.inf
    ours = reliefkit.terrain(write(infinite, "測量 [1]/高さ & 'x'.tif"), tmp_path / "結果 [2]")
    np.testing.assert_array_equal(ours.dtm, reliefkit.terrain(write(holed), tmp_path / "out").dtm)


CAPPED = """
import resource, sys, reliefkit
job = getattr(reliefkit, sys.argv[1])
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for name in sys.argv[2:]:
    try:
        job(name, "out")
    except reliefkit.InputError as error:
        print(error)
"""


def test_absurd_sizes_are_refused_under_a_cap_on_memory_and_time(write, tmp_path):
    band = '<VRTRasterBand dataType="Float32" band="1"/>'
    for name, cols, rows in (("huge.vrt", 10**6, 10**6), ("thin.vrt", 2 * 10**9, 1)):
        (tmp_path / name).write_text(f'<VRTDataset rasterXSize="{cols}" rasterYSize="{rows}">{band}</VRTDataset>')
    layout = {"tiled": True, "blockxsize": 40_000, "blockysize": 40_000, "sparse_ok": True, "compress": "deflate"}
    rasterio.open(
        tmp_path / "block.tif", "w", "GTiff", 40_000, 40_000, 1, transform=TEN, dtype="uint8", **layout
    ).close()
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("B04.tif", b"0")
        archive.filelist[0].file_size = 2**40
    lines = python(CAPPED, "landslides", "huge.vrt", "thin.vrt", "block.tif", "bomb.zip", cwd=tmp_path).stdout
    assert ["limit" in line for line in lines.splitlines()] == [True] * 4
