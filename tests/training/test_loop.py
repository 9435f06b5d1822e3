import subprocess
import sys
import threading
import tracemalloc
from dataclasses import dataclass
from itertools import count

import numpy as np
import pytest
import torch

from reliefkit.api.training.train import read_recipe
from reliefkit.runtime.folder import find_model
from reliefkit.training import spool
from reliefkit.training.batches import loaded
from reliefkit.training.devices import accelerator_for
from reliefkit.training.loop import fit
from reliefkit.training.schedule import Schedule

POINTS = torch.randn(1000, 8, 1, generator=torch.Generator().manual_seed(0))


def slope_learned(checkpoint, batches, **settings):
    torch.manual_seed(0)
    line = torch.nn.Linear(1, 1)
    schedule = Schedule(**{"crop": 1, "batch": 8, "steps": 150, "learning_rate": 0.1} | settings)

    def loss(batch):
        return (line(batch["x"]) - 3 * batch["x"]).square().mean()

    fit(line, batches, loss, schedule, checkpoint, accelerator_for("cpu"))
    return line.weight.item()


def test_an_interrupted_run_ends_the_same(tmp_path):
    def train(checkpoint, stop_at=None):
        def batches(first):
            for step in count(first):
                if step == stop_at:
                    raise KeyboardInterrupt
                yield {"x": POINTS[step]}

        return slope_learned(checkpoint, batches, checkpoint_minutes=1e-12)

    whole = train(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "resumed", stop_at=60)
    assert train(tmp_path / "resumed", stop_at=10) == whole == pytest.approx(3, abs=0.05)


def test_accumulated_batches_equal_one_large_one(tmp_path):
    whole = slope_learned(tmp_path / "a", lambda _: ({"x": x} for x in POINTS), steps=20)
    halves = slope_learned(tmp_path / "b", lambda _: ({"x": x} for x in POINTS.view(-1, 4, 1)), steps=20, accumulate=2)
    assert halves == pytest.approx(whole, abs=1e-4)


def test_minutes_are_shared_out_by_each_stages_work():
    plan = read_recipe("refine", None, find_model("refine", "default"))
    stages = [plan.stages[0].model_copy(update={"minutes": None, "steps": steps}) for steps in (100, 300)]
    timed = plan.model_copy(update={"stages": stages}).lasting(2)
    assert [(stage.steps, stage.minutes) for stage in timed.stages] == [(None, 0.5), (None, 1.5)]
    assert timed.stages[1].rate(7, 90) == 0 < timed.stages[1].rate(7, 80)


def test_the_loader_makes_the_next_batch_while_this_one_is_in_use():
    ready = threading.Event()

    def samples():
        yield 1
        ready.set()
        yield 2

    stream = loaded(samples(), 0)
    assert next(stream) == 1 and ready.wait(10)


def test_spooled_arrays_take_no_memory_and_keep_their_values(tmp_path, monkeypatch):
    @dataclass
    class Record:
        values: np.ndarray

    monkeypatch.setattr(spool, "SEGMENT", 2**22)
    store = spool.Spool(tmp_path)
    tracemalloc.start()
    kept = [store.keep(Record(np.full((501, 499), index, np.float32))) for index in range(40)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6
    assert [np.unique(record.values).item() for record in kept] == list(range(40))


def test_two_processes_train_one_model_on_different_crops(write, matched, tmp_path):
    write(matched[0], "data/town_lidar.tif"), write(matched[1], "data/town_stereo.tif")
    (tmp_path / "recipe.toml").write_text(
        'stages = [{trains = "joint", crop = 32, batch = 2, minutes = 0.02}]\npreparation.split = [1, 0, 0]'
    )
    (tmp_path / "run.py").write_text("""
import os, reliefkit
from reliefkit.jobs.refine import losses
total, seen = losses.total, []
losses.total = lambda network, batch, *rest: seen.append((network, batch)) or total(network, batch, *rest)
reliefkit.train("refine", "data", "model", start="default", recipe="recipe.toml", device="cpu")
weights = sum(values.double().sum().item() for values in seen[0][0].parameters())
open(f"rank{os.environ['RANK']}", "w").write(f"{len(seen)} {weights:.6f} {seen[0][1]['target'].sum()}")
""")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    subprocess.run([*launch, "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "run.py"], cwd=tmp_path, check=True)
    first, second = ((tmp_path / f"rank{rank}").read_text().split() for rank in (0, 1))
    assert first[:2] == second[:2] and first[2] != second[2]
    assert find_model("refine", tmp_path / "model").manifest.training["steps"] == [int(first[0])]
