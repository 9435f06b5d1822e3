import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from reliefkit.cli import app

ROOT = Path(__file__).parents[2]


def reliefkit(*words):
    return subprocess.run([sys.executable, "-m", "reliefkit", *map(str, words)], capture_output=True, text=True)


def test_height_prints_json_and_nothing_else(write, town, tmp_path):
    done = reliefkit("height", write(town.image), "-o", tmp_path / "out", "--resolution", 1, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["options"]["resolution"] == 1
    assert (tmp_path / "out/ndsm.tif").exists()


def test_each_failure_in_a_batch_is_one_line(write, town, tmp_path):
    plain = write(town.image, "plain.png", driver="PNG", crs=None, transform=None)
    done = reliefkit("height", plain, write(town.image), write(town.dtm, "dem.tif"), "-o", tmp_path / "out")
    assert done.returncode == 1
    assert [line.split()[:2] for line in done.stderr.splitlines()] == [
        ["error:", "plain.png"],
        ["error:", "dem.tif"],
    ]
    assert done.stdout.startswith(f"{tmp_path / 'out/image'}: mean height")


def test_info_and_models(write, town):
    assert "bands         3, 2, 1" in reliefkit("info", write(town.image, names=("b", "g", "r"))).stdout
    assert reliefkit("models").stdout.split()[:2] == ["height", "default"]


def test_the_measuring_commands_chain(write, town, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (
        write(town.dtm + town.ndsm, "dsm.tif"),
        write(town.dtm + town.ndsm + 2, "later.tif"),
        write(town.dtm, "true_dtm.tif"),
    )
    for command, said in {
        "terrain dsm.tif -o ground": "open ground",
        "objects ground -o objects": "buildings",
        "evaluate ground true_dtm.tif -o accuracy": "rmse 0.",
        "align later.tif dsm.tif -o aligned": "-2.000 m up",
        "change dsm.tif later.tif -o change": "0 changes",
        "view objects -o scene.html": "pixels of 0.5 m",
        "export ground -o scene.stl": "within 0.25 m",
    }.items():
        assert said in CliRunner().invoke(app, command, catch_exceptions=False).stdout, command


def test_help_loads_nothing_heavy():
    script = "import sys, reliefkit.cli; print({'numpy', 'rasterio', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_wheel_runs_the_demo_with_no_pytorch_and_no_network(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "huggingface_hub", "safetensors", "onnx"]))
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(event))
import reliefkit.cli
assert "site" in reliefkit.cli.__file__.replace("site-packages", "")
reliefkit.cli.main()
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    command = [sys.executable, "-c", script, "demo", "--json"]
    report = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))
    assert report["synthetic"]
    assert report["errors"]["correlation"] == pytest.approx(1, abs=0.2)
    scores = report["scores"]
    assert scores["refine"]["rmse"] < scores["refine"]["rmse_before"]
    assert scores["landslides"]["f1"] > 0.5
    assert scores["change"]["cut_m3"] == pytest.approx(scores["change"]["true_cut_m3"], rel=0.05)
    assert "importmap" in (tmp_path / "demo/scene.html").read_text()
