import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
from affine import Affine
from typer.testing import CliRunner

import reliefkit
from reliefkit.cli import app
from reliefkit.jobs.landslides.features import BANDS
from reliefkit.runtime.folder import find_model
from reliefkit.training import loop

PAGE = Path(__file__).parents[2] / "docs/tuning.md"


def test_the_manual_takes_a_laz_and_an_orthophoto_to_a_map(write, town, tmp_path, monkeypatch):
    write(town.image, "ortho.tif")
    rows, cols = np.indices((320, 280)).reshape(2, -1)
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.scales, header.offsets = [0.01] * 3, [500_000, 5_000_000, 0]
    header.add_crs(pyproj.CRS("EPSG:32633"))
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = 500_000.25 + cols / 2, 4_999_999.75 - rows / 2, (town.dtm + town.ndsm)[rows, cols]
    cloud.classification = np.where(town.ndsm[rows, cols] < 0.1, 2, 1).astype("uint8")
    cloud.write(tmp_path / "survey.laz")
    monkeypatch.chdir(tmp_path)

    for line in re.search(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)[1].splitlines():
        program, *words = shlex.split(line.replace("--minutes 10", "--minutes 0.01"))
        if program == "reliefkit":
            assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0, line
        else:
            subprocess.run([program, *words], check=True)

    assert json.loads(Path("map/report.json").read_text())["model"]["name"] == "model"
    assert np.corrcoef(np.ravel(reliefkit.Raster.open("map/ndsm.tif")), town.ndsm.ravel())[0, 1] > 0.7
    assert re.search(r"than default on the ground held out: RMSE \d", Path("model/card.md").read_text())
    assert b"loss" in next(Path("model/tensorboard").rglob("events*")).read_bytes()
    assert Path("map.html").exists()


@pytest.fixture
def scenes(write, hills, tmp_path):
    ten = {"transform": Affine(10, 0, 500_000, 0, -10, 5_000_000)}
    write(hills.after.astype("uint16"), "data/a_s2.tif", names=BANDS, **ten)
    write(hills.mask.astype("uint8"), "data/a_mask.tif", **ten)
    return tmp_path / "data"


def test_a_stopped_run_resumes_and_a_model_that_got_worse_says_so(scenes, tmp_path, monkeypatch, caplog):
    recipe = tmp_path / "ruinous.toml"
    recipe.write_text("stages = [{crop = 64, batch = 1, steps = 6, learning_rate = 0.3, checkpoint_minutes = 1e-9}]")
    gradients, calls = loop._gradients, []

    def stopping(*arguments):
        if calls.append(1) or len(calls) == 5:
            raise KeyboardInterrupt
        return gradients(*arguments)

    monkeypatch.setattr(loop, "_gradients", stopping)
    arguments, options = ("landslides", scenes, tmp_path / "model"), {"start": "default", "recipe": recipe}
    with pytest.raises(KeyboardInterrupt):
        reliefkit.train(*arguments, **options, device="cpu")
    assert not (tmp_path / "model/model.json").exists()
    model = reliefkit.train(*arguments, **options, device="cpu")
    assert len(calls) == 6 + 1
    assert "no better than default" in caplog.text
    card = (model.folder / "card.md").read_text()
    assert "Keep using default" in card and "| landslide |" in card
    assert not list(model.folder.glob(".*"))


def test_a_model_of_another_job_is_refused_and_the_parent_is_never_replaced(scenes, tmp_path):
    with pytest.raises(reliefkit.ModelError, match="is a model for refine"):
        reliefkit.train("landslides", scenes, tmp_path / "model", start=find_model("refine", "default").folder)
    parent = shutil.copytree(find_model("landslides", "default").folder, tmp_path / "parent")
    with pytest.raises(reliefkit.OutputError, match="is an input"):
        reliefkit.train("landslides", scenes, parent, start=parent, overwrite=True, device="cpu")
