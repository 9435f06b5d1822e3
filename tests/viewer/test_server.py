import http.client
import json
import re
import signal
import subprocess
import sys
import zlib
from functools import partial
from urllib.parse import urlsplit

import numpy as np
import pytest
from affine import Affine

import reliefkit


def get(url, path="", host=None):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=30)
    connection.request("GET", address.path + path, headers={"Host": host} if host else {})
    with connection.getresponse() as response:
        answer = response.status, response.read()
    connection.close()
    return answer


def described(text):
    return json.loads(re.search(r'id="scene">(.*?)</script>', text, re.DOTALL)[1])


@pytest.fixture
def dem(write, town):
    return write(town.dtm + town.ndsm, "dem.tif")


def test_it_serves_true_values_and_nothing_else(dem, town, tmp_path):
    (tmp_path / "notes.txt").write_text("private")
    with reliefkit.view(dem, browser=False) as viewer:
        assert urlsplit(viewer.url).hostname == "127.0.0.1"
        status, tile = get(viewer.url, "0/0/1/0")
        values = np.frombuffer(zlib.decompress(tile), "<f4").reshape(132, 132)
        np.testing.assert_array_equal(values[2:-2, 2:-2], (town.dtm + town.ndsm)[128:256, :128])
        assert (status, get(viewer.url, host="example.com")[0]) == (200, 400)
        for path in (
            "notes.txt",
            "../notes.txt",
            "dem.tif",
            "..%2Fnotes.txt/0/0/0",
            "0/9/0/0",
            "0/0/99/0",
            "photo/0/0/0",
        ):
            assert get(viewer.url, path)[0] == 404, path
        assert get(f"http://{urlsplit(viewer.url).netloc}/")[0] == 404


def test_one_file_is_thinned_to_its_size(dem, tmp_path):
    whole = reliefkit.view(dem, tmp_path / "whole.html")
    thin = reliefkit.view(dem, tmp_path / "thin.html", max_mb=(whole.path.stat().st_size - 1000) / 1e6)
    assert (whole.pixel_size, thin.pixel_size) == (0.5, 1)
    assert thin.path.stat().st_size < whole.path.stat().st_size - 1000
    with pytest.raises(reliefkit.InputError, match="--max-mb"):
        reliefkit.view(dem, tmp_path / "none.html", max_mb=0.1)
    with pytest.raises(reliefkit.OutputError, match="already exists"):
        reliefkit.view(dem, tmp_path / "whole.html")


@pytest.mark.parametrize(
    ("job", "surfaces", "drapes"),
    [
        ("refine", ["Surface", "Input"], ["Uncertainty", "Filled voids"]),
        ("align", ["Aligned", "Reference"], []),
        ("change", ["After", "Before"], ["Change", "Difference", "Level of detection"]),
        ("evaluate", ["Result", "Reference"], ["Error"]),
    ],
)
def test_each_result_offers_its_layers_even_when_its_inputs_are_gone(dem, tmp_path, job, surfaces, drapes):
    result = getattr(reliefkit, job)(*[dem] * (1 if job == "refine" else 2), tmp_path / "out")
    scene = described(result.view(tmp_path / "a.html").text)
    assert [[layer["name"] for layer in scene[kind]] for kind in ("surfaces", "drapes")] == [surfaces, drapes]
    dem.unlink()
    assert [layer["name"] for layer in described(result.view(tmp_path / "b.html").text)["drapes"]] == drapes


def test_a_notebook_is_shown_the_preview_and_the_page(dem, tmp_path, monkeypatch):
    result = reliefkit.terrain(dem, tmp_path / "out")
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    assert result._repr_png_().startswith(b"\x89PNG")
    assert result.view()._repr_html_().startswith('<iframe srcdoc="&lt;!doctype html&gt;')


def test_the_command_serves_a_second_surface_until_it_is_interrupted(dem, write, town):
    other = write(town.dtm[::2, ::2], "other.tif", transform=Affine(1, 0, 500_000, 0, -1, 5_000_000))
    words = [sys.executable, "-m", "reliefkit", "view", dem, "--compare", other, "--no-browser"]
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job passes on its deafness
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, preexec_fn=heeding) as process:
        try:
            url = process.stdout.readline().strip()
            assert "other.tif" in str(described(get(url)[1].decode()))
            values = np.frombuffer(zlib.decompress(get(url, "1/0/1/0")[1]), "<f4").reshape(132, 132)
            np.testing.assert_allclose(values[2:-2, 2:-2], town.dtm[128:256, :128], atol=0.3)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()
