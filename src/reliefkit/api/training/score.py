"""`score`: a model's figures on a folder of labelled sites, or on a public data set's own split."""

from __future__ import annotations

import tempfile
from importlib import import_module
from pathlib import Path

from reliefkit.api.options import Device
from reliefkit.api.training.packing import Packing
from reliefkit.api.training.train import Job, PathLike, data_folder, read_recipe
from reliefkit.raster.units import ZUnit
from reliefkit.runtime.folder import find_model
from reliefkit.training.benchmarks import side_of
from reliefkit.training.sites import Side, packed_sites


def score(
    job: Job,
    data: PathLike,
    *,
    model: PathLike = "default",
    split: Side | None = None,
    z_unit: ZUnit | None = None,
    device: Device = "cpu",
) -> dict[str, float]:
    """Figures pooled over every labelled pixel. `data` is laid out as for `train`.

    Without `split`, it scores `data`'s test folders, or else its validation folders, or else all of it.
    """
    found = find_model(job, model)
    plan = read_recipe(job, None, found)
    folder, wanted = data_folder(job, data, plan), plan.sources[0].wanted
    present = {side_of(path.relative_to(folder) / "file") for path in folder.rglob("*/")}
    side: Side = split or ("test" if "test" in present else "validation" if "validation" in present else "train")
    with tempfile.TemporaryDirectory() as scratch:
        Packing(folder, Path(scratch), [side], z_unit, trust=True).add(wanted)
        tiles = map(import_module(f"reliefkit.jobs.{job}.dataset").tile_of, packed_sites(Path(scratch), wanted))
        return dict(import_module(f"reliefkit.jobs.{job}.validation").score(found, tiles, device))
