"""`train`: a model folder from a recipe and a data folder."""

from __future__ import annotations

import hashlib
import os
import shutil
import tomllib
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from reliefkit.api.staging import staged
from reliefkit.errors import InputError, first_problem, require
from reliefkit.runtime.folder import GRAPH, MANIFEST, WEIGHTS, Model, read_model

JOBS = ("height", "refine", "landslides")


def train(
    job: Literal["height", "refine", "landslides"],
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    recipe: str | os.PathLike[str],
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    overwrite: bool = False,
) -> Model:
    """Train as the TOML file `recipe` says. An interrupted run resumes, if the recipe is the same.

    Progress goes to the `reliefkit` logger.
    """
    if job not in JOBS:
        raise InputError(f"There is no job {job} to train. Choose from {', '.join(JOBS)}.")
    plan, folder = read_recipe(job, Path(recipe)), Path(out)
    require("torch", extra="train", purpose="Training")
    run = f"{plan.model_dump_json()} {Path(data).resolve()}"
    checkpoints = folder / f"checkpoints-{hashlib.sha256(run.encode()).hexdigest()[:12]}"
    with staged(folder, [GRAPH, WEIGHTS, MANIFEST], overwrite=overwrite) as scratch:
        training = import_module(f"reliefkit.jobs.{job}.train").Training(plan, Path(data), device)
        checkpoints.mkdir(exist_ok=True)
        training.run(checkpoints)
        training.save(scratch)
    shutil.rmtree(checkpoints)
    return read_model(folder, os.fspath(out))


def read_recipe(job: str, path: Path) -> Any:
    kind = import_module(f"reliefkit.jobs.{job}.recipe").Recipe
    try:
        return kind.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path} cannot be read ({error}). Pass a TOML file saved as UTF-8.") from error
    except ValidationError as error:
        raise InputError(f"{path} is not a recipe for {job} ({first_problem(error)}). Correct that setting.") from error
