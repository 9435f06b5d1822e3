"""A model is a folder: `model.json`, `weights.safetensors` and, unless it is very large, `model.onnx`."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from reliefkit.errors import ModelError, first_problem, require

FORMAT = 1
MANIFEST, GRAPH, WEIGHTS = "model.json", "model.onnx", "weights.safetensors"
SHIPPED = Path(__file__).parent / "shipped"


class _Versioned(BaseModel, frozen=True):
    format: int


class Manifest(_Versioned, frozen=True):
    """`model.json`. The job decides what `architecture`, `input` and `calibration` hold."""

    job: str
    architecture: dict[str, Any]
    input: dict[str, Any]
    calibration: dict[str, Any]
    training: dict[str, Any]
    scores: dict[str, dict[str, float]]
    sha256: dict[Literal["model.onnx", "weights.safetensors"], str]


@dataclass(frozen=True)
class Model:
    name: str
    folder: Path
    manifest: Manifest

    def file(self, name: str) -> Path:
        """One of the model's files, checked against its hash."""
        path = self.folder / name
        if not path.is_file() or (name, sha256(path)) not in self.manifest.sha256.items():
            raise ModelError(f"{path} is missing or does not match its hash in {MANIFEST}. Copy the model again.")
        return path

    def graph_for(self, device: str) -> Path | None:
        """The file for ONNX Runtime, or None where PyTorch must run the model: on a GPU, or if it has no graph."""
        if device not in ("auto", "cpu", "cuda", "mps"):
            raise ModelError(f"There is no device {device}. Pass auto, cpu, cuda or mps.")
        if GRAPH in self.manifest.sha256 and (device == "cpu" or (device == "auto" and not _has_gpu())):
            return self.file(GRAPH)
        require("torch", extra="train", purpose=f"Running {self.name} on {device}")
        return None

    def stamp(self) -> dict[str, Any]:
        """What a report says of the model that made it."""
        return {"name": self.name, "sha256": self.manifest.sha256}

    def section[Section: BaseModel](self, kind: type[Section], values: object) -> Section:
        """A part of the manifest, checked against what the job expects there."""
        try:
            return kind.model_validate(values)
        except ValidationError as error:
            raise ModelError(f"{self.name} is damaged ({first_problem(error)}). Copy the model again.") from error


def _has_gpu() -> bool:
    """PyTorch takes seconds to import, so it is asked only where a GPU could be."""
    if find_spec("torch") is None or not (sys.platform == "darwin" or shutil.which("nvidia-smi")):
        return False
    from reliefkit.runtime.pytorch import find_device

    return find_device("auto").type != "cpu"


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_manifest(folder: Path, job: str, **sections: Any) -> None:
    """Describe the graph and weights that are in `folder`."""
    hashes = {name: sha256(folder / name) for name in (GRAPH, WEIGHTS) if (folder / name).exists()}
    _write(folder, Manifest.model_validate({"format": FORMAT, "job": job, **sections, "sha256": hashes}))


def rewrite_manifest(model: Model, **sections: Any) -> Model:
    _write(model.folder, model.manifest.model_copy(update=sections))
    return read_model(model.folder, model.name)


def _write(folder: Path, manifest: Manifest) -> None:
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")


def shipped_models() -> list[Model]:
    return [read_model(path.parent, path.parent.name) for path in sorted(SHIPPED.glob(f"*/*/{MANIFEST}"))]


def find_model(job: str, name: str | os.PathLike[str]) -> Model:
    """By a shipped name, a folder, or a Hugging Face id, in that order. A `Path` is always a folder."""
    shipped = {path.name: path for path in SHIPPED.glob(f"{job}/*")}
    if isinstance(name, str) and name in shipped:
        folder = shipped[name]
    elif Path(name).is_dir():
        folder = Path(name)
    elif isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not Path(name).parent.exists():
        folder = _download(name)
    else:
        raise ModelError(f"There is no model {name}. Pass {' or '.join(shipped)}, a folder or a Hugging Face id.")
    model = read_model(folder, os.fspath(name))
    if model.manifest.job != job:
        raise ModelError(f"{name} is a model for {model.manifest.job}. Pass one for {job}.")
    return model


def read_model(folder: Path, name: str) -> Model:
    path = folder / MANIFEST
    if not path.is_file():
        raise ModelError(f"{folder} holds no {MANIFEST}. Pass the folder that `reliefkit train` wrote.")
    try:
        if (version := _Versioned.model_validate_json(path.read_bytes()).format) > FORMAT:
            raise ModelError(f"{name} has format {version}, and this release reads up to {FORMAT}. Upgrade reliefkit.")
        return Model(name, folder, Manifest.model_validate_json(path.read_bytes()))
    except ValidationError as error:
        raise ModelError(f"{path} is damaged ({first_problem(error)}). Copy the model again.") from error


def _download(repository: str) -> Path:
    require("huggingface_hub", extra="hub", purpose=f"{repository} is no folder here, and downloading it")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, allow_patterns=[MANIFEST, GRAPH, WEIGHTS]))
    except (OSError, ValueError) as error:
        raise ModelError(
            f"{repository} is neither a folder nor a model that Hugging Face serves. Check the name and connection."
        ) from error
