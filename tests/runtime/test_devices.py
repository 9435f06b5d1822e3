import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import reliefkit
from reliefkit.runtime.batching import batched


def test_calls_that_wait_go_in_one_batch_and_each_gets_its_own_answer():
    sizes, everyone = [], threading.Barrier(9)

    def run(values):
        sizes.append(len(values))
        threading.Event().wait(0.05)
        return 2 * values

    def call(number):
        everyone.wait()
        return double(np.full((1, 2 + number % 2), number))

    double = batched(run, most=3)
    with ThreadPoolExecutor(9) as pool:
        answers = list(pool.map(call, range(9)))
    assert [answer.tolist() for answer in answers] == [[[2 * n] * (2 + n % 2)] for n in range(9)]
    assert sum(sizes) == 9 and 1 < max(sizes) <= 3


def test_a_failure_reaches_its_caller():
    with pytest.raises(ZeroDivisionError):
        batched(lambda values: 1 / 0, most=2)(np.zeros((1, 1)))


@pytest.mark.parametrize("job", ["height", "refine", "landslides"])
def test_auto_gives_the_cpus_result(job, write, town, matched, hills, tmp_path):
    """On whatever this machine has: with no GPU, it only shows that `auto` falls back."""
    values, layer = {
        "height": (town.image, "ndsm"),
        "refine": (matched[1], "dsm"),
        "landslides": (hills.after[:3].astype("uint16"), "probability"),
    }[job]
    options = {"pixel_size": 10} if job == "landslides" else {}
    cpu, auto = (
        np.asarray(getattr(getattr(reliefkit, job)(write(values), tmp_path / device, device=device, **options), layer))
        for device in ("cpu", "auto")
    )
    has_gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    assert np.nanmean(abs(auto - cpu)) <= has_gpu * {"height": 0.2, "refine": 0.02, "landslides": 0.005}[job]
