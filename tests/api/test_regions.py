"""Areas, mosaics, addresses and clusters."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import numpy as np
import pytest
from affine import Affine
from typer.testing import CliRunner

import reliefkit
from reliefkit.cli import app
from reliefkit.jobs.landslides.features import BANDS
from reliefkit.raster import cluster, mosaic
from reliefkit.raster.tiling import Window

EAST, NORTH = 500_000, 5_000_000


def at(row, col, size=0.5):
    return Affine(size, 0, EAST + col * size, 0, -size, NORTH - row * size)


@pytest.fixture
def cases(town, matched, hills):
    """For each job: its input, the pixel size, how it is saved, and its main layer."""
    return {
        "height": (town.image, 0.5, {}, "ndsm"),
        "refine": (matched[1], 0.5, {}, "dsm"),
        "terrain": (matched[0], 0.5, {}, "dtm"),
        "landslides": (hills.after.astype("uint16"), 10, {"names": BANDS}, "probability"),
    }


@pytest.mark.parametrize("job", ["height", "refine", "terrain", "landslides"])
def test_bounds_on_a_mosaic_give_what_the_same_ground_in_one_file_does(job, cases, write, tmp_path, monkeypatch):
    monkeypatch.setattr(mosaic, "MOST_OPEN", 2)
    values, size, how, layer = cases[job]
    for tile in Window.whole(values.shape[-2:]).blocks(90):
        write(tile.cut(values), f"tiles/{tile.left}_{-tile.top}.tif", transform=at(*tile[:2], size), **how)
    area, run = Window(20, 30, 170, 190), getattr(reliefkit, job)
    one = getattr(run(write(area.cut(values), transform=at(20, 30, size), **how), tmp_path / "one"), layer)
    bounds = (*at(170, 30, size) @ (0, 0), *at(20, 190, size) @ (0, 0))
    joined = getattr(run(tmp_path / "tiles", tmp_path / "joined", mosaic=True, bounds=bounds), layer)
    assert joined.grid == one.grid
    np.testing.assert_array_equal(joined, one)


def test_a_gap_in_a_mosaic_is_nodata_and_a_transparent_rim_hides_nothing(write, town):
    opaque = np.concatenate([town.image[:, :40, :40], np.full((1, 40, 40), 255, "uint8")])
    rimmed = opaque * (np.arange(40) < 30).astype("uint8")
    roles = {"roles": ("red", "green", "blue", "alpha")}
    tiles = [write(rimmed, "a.tif", **roles), write(opaque, "b.tif", transform=at(10, 25), **roles)]
    joined = mosaic.Mosaic(list(map(reliefkit.Raster.open, tiles)), "both").read()
    np.testing.assert_array_equal(joined[:, 10:, 30:], opaque[:, :, 5:])
    assert np.isnan(joined[:, 40:, :25]).all() and np.isnan(joined[:, :10, 30:]).all()


@pytest.mark.parametrize("other", [{"transform": at(0, 320.5)}, {"transform": at(0, 320, 1)}, {"crs": "EPSG:32634"}])
def test_tiles_that_share_no_grid_make_no_mosaic(other, write, town, tmp_path):
    with pytest.raises(reliefkit.InputError, match=r"b\.tif differs from a\.tif"):
        reliefkit.terrain([write(town.dtm, "a.tif"), write(town.dtm, "b.tif", **other)], tmp_path / "o", mosaic=True)


@pytest.mark.parametrize(
    ("bounds", "cause"),
    [("15,45,16,46", "spans 500000,4999840,500160,5000000"), ("1,2,3", "left,bottom"), ("3,2,1,4", "smaller")],
)
def test_wrong_bounds_are_explained(bounds, cause, write, town, tmp_path):
    with pytest.raises(reliefkit.InputError, match=cause):
        reliefkit.terrain(write(town.dtm), tmp_path / "out", bounds=bounds)


def test_the_measuring_jobs_take_bounds(write, town, tmp_path):
    dsm, area = write(town.dtm + town.ndsm, "dsm.tif"), {"bounds": (EAST + 10, NORTH - 100, EAST + 90, NORTH)}
    assert reliefkit.align(dsm, dsm, tmp_path / "a", **area).aligned.grid.shape == (200, 160)
    assert reliefkit.change(dsm, dsm, tmp_path / "b", **area).change.grid.shape == (200, 160)
    assert reliefkit.evaluate(dsm, dsm, tmp_path / "c", **area).error.grid.shape == (200, 160)
    ndsm = write(town.ndsm, "ndsm.tif")
    part, whole = (reliefkit.objects(ndsm, tmp_path / n, **o).report["figures"] for n, o in (("d", area), ("e", {})))
    assert 0 < part["building_volume_m3"] < whole["building_volume_m3"]


def test_bounds_cut_a_results_sigma_with_its_surface(write, matched, tmp_path):
    refined = reliefkit.refine(write(matched[1]), tmp_path / "refined")
    area = (EAST + 60, NORTH - 150, EAST + 150, NORTH - 40)
    level = reliefkit.change(refined.folder, refined.folder, tmp_path / "out", bounds=area, align=False).detection
    sigma = np.asarray(refined.sigma)[80:300, 120:300]
    np.testing.assert_allclose(level, 1.96 * np.sqrt(2) * sigma, atol=0.02)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `tmp_path` by range. It gives its address, and the sizes of what it has sent."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sent = []

    class Ranges(BaseHTTPRequestHandler):
        def do_GET(self):
            if not (path := tmp_path / unquote(self.path[1:].partition("?")[0])).is_file():
                return self.send_error(404)
            whole = path.read_bytes()
            first, last = map(int, self.headers.get("Range", f"=0-{len(whole)}").partition("=")[2].split("-"))
            self.send_response(206 if "Range" in self.headers else 200)
            self.send_header("Content-Range", f"bytes {first}-{min(last, len(whole) - 1)}/{len(whole)}")
            self.send_header("Content-Length", len(part := whole[first : last + 1]))
            self.send_header("ETag", str(hash(whole)))
            self.end_headers()
            return self.command == "GET" and sent.append(self.wfile.write(part))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as serving:
        threading.Thread(target=serving.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{serving.server_port}", sent
        serving.shutdown()


def test_a_cog_is_read_by_range_and_its_token_is_not_stored(server, write, matched, tmp_path):
    address, sent = server
    path = write(np.tile(matched[0], (6, 6)), "höhe 1.tif", driver="COG", blocksize=256)
    bounds = f"{EAST},{NORTH - 100},{EAST + 100},{NORTH}"
    words = ["terrain", f"{address}/höhe 1.tif?token=secret", "-o", str(tmp_path / "far"), "--bounds", bounds]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    assert 0 < sum(sent) < path.stat().st_size / 5
    near = reliefkit.terrain(path, tmp_path / "near", bounds=bounds)
    np.testing.assert_array_equal(reliefkit.Raster.open(tmp_path / "far/dtm.tif"), near.dtm)
    assert "secret" not in (tmp_path / "far/report.json").read_text()

    before = reliefkit.Raster.open(f"{address}/höhe 1.tif").stamp
    assert reliefkit.Raster.open(f"{address}/höhe 1.tif").stamp == before
    path.write_bytes(path.read_bytes() + b" ")
    assert reliefkit.Raster.open(f"{address}/höhe 1.tif").stamp != before
    with pytest.raises(reliefkit.InputError, match=r"^gone\.tif cannot be read") as refusal:
        reliefkit.terrain(f"{address}/gone.tif?token=secret", tmp_path / "gone")
    assert "secret" not in str(refusal.value)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """A scheduler's address, and its two workers: all real processes."""
    folder = tmp_path_factory.mktemp("dask")
    with ExitStack() as stack:

        def start(kind, *words):
            command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", "--host", "127.0.0.1", "--no-dashboard"]
            command += ["--dashboard-address", "127.0.0.1:0", *words]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0", "--scheduler-file", file := folder / "scheduler.json")
        while scheduler.poll() is None and not (file.exists() and file.read_text().strip().endswith("}")):
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        yield address, [start("worker", address, "--no-nanny", "--nthreads", "1") for _ in range(2)]


@pytest.mark.parametrize("job", ["height", "terrain", "landslides"])
def test_a_cluster_gives_the_local_result(job, dask, cases, write, tmp_path):
    values, size, how, layer = cases[job]
    source = write(values, transform=at(0, 0, size), **how)
    if job == "terrain":
        source = reliefkit.Raster.from_array(values, at(0, 0))
    here, there = (getattr(reliefkit, job)(source, tmp_path / n, scheduler=s) for n, s in (("a", None), ("b", dask[0])))
    np.testing.assert_array_equal(getattr(there, layer), getattr(here, layer))


def test_a_worker_killed_in_the_middle_changes_nothing(dask, matched, write, tmp_path):
    (address, workers), dsm = dask, write(np.tile(matched[1], (1, 14)))

    def kill(label, done, total):
        if "refining" in label and done == 2 and total > 8:
            workers[0].kill()

    there = reliefkit.refine(dsm, tmp_path / "there", scheduler=address, progress=kill)
    assert workers[0].wait(5)
    np.testing.assert_array_equal(there.dsm, reliefkit.refine(dsm, tmp_path / "here").dsm)


def test_a_scheduler_that_does_not_answer_is_named(write, town, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 0.3)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(reliefkit.InputError, match="No Dask scheduler"),
    ):
        reliefkit.terrain(write(town.dtm), tmp_path / "out", scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
