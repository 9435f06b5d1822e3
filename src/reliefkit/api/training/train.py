"""`train`: a model folder from a data folder, by fine-tuning or from a recipe."""

from __future__ import annotations

import json
import logging
import os
import shutil
import tomllib
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from pydantic import ValidationError

from reliefkit.api.options import Device
from reliefkit.api.staging import KEPT, fingerprint, scratch_in, staged
from reliefkit.api.training.card import BEFORE, CARD, HELD_OUT, card, verdict
from reliefkit.errors import InputError, first_problem, require
from reliefkit.runtime.folder import GRAPH, MANIFEST, WEIGHTS, Model, find_model, read_model, rewrite_manifest
from reliefkit.training.recipes import BaseRecipe
from reliefkit.training.sites import EVERYTHING, is_hidden, is_packed

if TYPE_CHECKING:
    from reliefkit.raster.units import ZUnit

Job = Literal["height", "refine", "landslides"]
PathLike = str | os.PathLike[str]

JOBS = get_args(Job)
SHEET, LOGS = "contact_sheet.png", "tensorboard"
log = logging.getLogger(__name__)


def train(
    job: Job,
    data: PathLike,
    out: PathLike,
    *,
    start: PathLike | None = None,
    recipe: PathLike | None = None,
    minutes: float | None = None,
    z_unit: ZUnit | None = None,
    trust_data: bool = False,
    device: Device = "auto",
    overwrite: bool = False,
) -> Model:
    """Fine-tune the model `start` on the sites in `data`, or train as the TOML file `recipe` says.

    With neither, the default model is fine-tuned. `minutes` is for the training itself: preparing and exporting
    come on top. `trust_data` skips the checks for shifts, feet and surfaces. An interrupted run resumes, if nothing
    has changed. Progress goes to the `reliefkit` logger.
    """
    if minutes is not None and not 0 < minutes < 1e6:
        raise InputError(f"--minutes is {minutes:g}. Pass a positive number.")
    parent = find_model(_known(job), start or "default") if start or not recipe else None
    plan, folder = read_recipe(job, recipe, parent), Path(out)
    plan = plan.lasting(minutes) if minutes else plan
    sites = data_folder(job, data, plan)
    require("accelerate", extra="train", purpose="Training")
    from reliefkit.training.devices import accelerator_for

    accelerator = accelerator_for(device)
    key = fingerprint(_data_files(sites), plan, parent and parent.stamp(), z_unit, trust_data)
    inputs = [parent.folder / name for name in (WEIGHTS, MANIFEST)] if parent else []
    leader, scratch = accelerator.is_main_process, scratch_in(folder, key)
    files, work = [GRAPH, WEIGHTS, CARD, MANIFEST], scratch / KEPT
    with staged(folder, files, overwrite=overwrite, inputs=inputs, resume=key) if leader else nullcontext():
        packed, shares = sites if is_packed(sites) else work / "sites", work / "class_shares.json"
        if leader and not shares.exists():
            found = {}
            if packed != sites:
                found = _pack(plan, sites, scratch / "sites", folder / SHEET, z_unit=z_unit, trust=trust_data)
                shutil.rmtree(packed, ignore_errors=True)
                (scratch / "sites").rename(packed)
            shares.write_text(json.dumps(found))
        accelerator.wait_for_everyone()
        training = import_module(f"reliefkit.jobs.{job}.train").Training(plan, packed, work, accelerator, parent)
        training.run(folder / LOGS / key)
        if leader:
            training.save(scratch)
            model = _compared(read_model(scratch, os.fspath(out)), parent, training.unseen, accelerator.device.type)
            (scratch / CARD).write_text(card(model.manifest, json.loads(shares.read_text())), encoding="utf-8")
    accelerator.wait_for_everyone()
    return read_model(folder, os.fspath(out))


def pack(
    job: Job,
    data: PathLike,
    out: PathLike,
    *,
    recipe: PathLike | None = None,
    z_unit: ZUnit | None = None,
    trust_data: bool = False,
) -> None:
    """Check and compress what training would read into `out`, to train from on a machine with no GDAL."""
    plan = read_recipe(job, recipe, None if recipe else find_model(_known(job), "default"))
    _pack(
        plan, data_folder(job, data, plan), Path(out), Path(out, SHEET), compress=True, z_unit=z_unit, trust=trust_data
    )


def read_recipe(job: str, path: PathLike | None, parent: Model | None = None) -> Any:
    """With no `path`, the job's recipe for fine-tuning. A `parent` supplies the architecture and the input."""
    module = import_module(f"reliefkit.jobs.{_known(job)}.recipe")
    path = Path(path or Path(str(module.__file__)).with_name("tuning.toml"))
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if parent:
            inherited = {k: v for k, v in parent.manifest.input.items() if k in module.Recipe.model_fields}
            credits = [*parent.manifest.training.get("credits", ()), *settings.get("credits", ())]
            settings = inherited | settings | {"architecture": parent.manifest.architecture}
            settings["credits"] = list(dict.fromkeys(credits))
        return module.Recipe.model_validate(settings)
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path} cannot be read ({error}). Pass a TOML file saved as UTF-8.") from error
    except ValidationError as error:
        raise InputError(f"{path} is not a recipe for {job} ({first_problem(error)}). Correct that setting.") from error


def data_folder(job: str, data: PathLike, plan: BaseRecipe) -> Path:
    """In a folder that holds every job's data, a recipe with no patterns of its own reads only this job's."""
    if not (folder := Path(data)).is_dir():
        raise InputError(f"{folder} is not a folder. Pass the one that holds the sites.")
    takes_all = all(source.wanted is None or source.wanted.pattern == EVERYTHING for source in plan.sources)
    return folder / job if takes_all and (folder / job).is_dir() and not (folder / job / MANIFEST).exists() else folder


def _data_files(folder: Path) -> list[Path]:
    """Not the logs and notes that may be written among them while training runs."""
    paths = (path for path in folder.rglob("*") if path.is_file() and not is_hidden(path.relative_to(folder)))
    notes = ("", ".log", ".out", ".txt", ".md", ".xml", ".qgz")
    return [path for path in paths if path.suffix not in notes and path.name != SHEET and "tfevents" not in path.name]


def _known(job: str) -> str:
    if job not in JOBS:
        raise InputError(f"There is no job {job} to train. Choose from {', '.join(JOBS)}.")
    return job


def _pack(plan: BaseRecipe, data: Path, out: Path, sheet: Path, **options: Any) -> dict[str, float]:
    """Returns the class shares."""
    from reliefkit.api.training.packing import Packing  # only here, so that packed sites need no GDAL

    log.info("Reading and checking the sites in %s", data)
    out.mkdir(parents=True, exist_ok=True)
    packing = Packing(data, out, ("train", "validation"), **options)
    for wanted in dict.fromkeys(source.wanted for source in plan.sources):
        if wanted:
            packing.add(wanted)
    if picture := packing.contact_sheet():
        sheet.write_bytes(picture)
        log.info("Look at %s, to see that the labels fit", sheet)
    if shares := packing.class_shares():
        log.info("Labels: %s", ", ".join(f"{name} {share:.1%}" for name, share in shares.items()))
    if packing.problems:
        raise InputError("\n".join(map(str, packing.problems)))
    if not plan.names_its_validation:
        packing.split(plan.buffer)
    return shares


def _compared(model: Model, parent: Model | None, unseen: Any, device: str) -> Model:
    """With its scores, and its parent's, on all the ground held out."""
    score = import_module(f"reliefkit.jobs.{model.manifest.job}.validation").score
    scores = {name: score(its, unseen, device) for name, its in ((HELD_OUT, model), (BEFORE, parent)) if its}
    model = rewrite_manifest(model, scores=scores | model.manifest.scores)
    if compared := verdict(model.manifest):
        log.log(logging.INFO if compared[0] else logging.WARNING, compared[1])
    return model
