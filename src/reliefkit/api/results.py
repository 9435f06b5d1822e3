"""Result folders: what they are called, and what every job does to fill one."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from reliefkit.api.options import Several
from reliefkit.api.staging import KEPT, fingerprint, staged
from reliefkit.errors import BatchError, InputError, ReliefkitError, first_problem
from reliefkit.raster import remote
from reliefkit.raster.blocks import Workers, usable_cores
from reliefkit.raster.cluster import Cluster
from reliefkit.raster.reading import RasterLike, small_cache
from reliefkit.raster.writing import Writer
from reliefkit.version import __version__
from reliefkit.viewer.preview import PREVIEW, Sheet

if TYPE_CHECKING:
    from reliefkit.api.view import Page, Viewer

FORMAT = 1
REPORT = "report.json"

Progress = Callable[[str, int, int], None]
"""Told what is being done, how many of its steps are finished, and how many there are."""


@dataclass(frozen=True)
class Result:
    """A result folder. `numpy.asarray` loads any of its rasters, with NaN for nodata."""

    folder: Path
    report: dict[str, Any]

    def view(self, out: str | os.PathLike[str] | None = None, **options: Any) -> Page | Viewer:
        """As `reliefkit.view`."""
        from reliefkit.api.view import view

        return view(self.folder, out, **options)

    def _repr_png_(self) -> bytes:
        return (self.folder / PREVIEW).read_bytes()


class _Report(BaseModel):
    format: int
    job: str
    inputs: dict[str, dict[str, Any] | list[dict[str, Any]]] = {}
    options: dict[str, Any] = {}


def read_report(folder: Path) -> dict[str, Any]:
    """What a result folder says of its job, inputs and options."""
    if not (folder / REPORT).is_file():
        raise InputError(f"{folder} holds no {REPORT}. Pass a folder that a job wrote, or a raster.")
    try:
        report = _Report.model_validate_json((folder / REPORT).read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise InputError(f"{folder / REPORT} is damaged ({first_problem(error)}). Run its job again.") from error
    if report.format > FORMAT:
        raise InputError(f"{folder} has format {report.format}, and this release reads up to {FORMAT}. Upgrade.")
    return report.model_dump()


@dataclass(frozen=True)
class Run:
    """One job under way, in its scratch folder."""

    folder: Path
    workers: int
    progress: Progress
    scheduler: str | None = None

    @property
    def compute(self) -> Workers:
        """Where the windows of a network or a filter run. Writing is always done here."""
        return Cluster(self.scheduler) if self.scheduler else self.workers

    def blocks(self, name: str = "blocks") -> Path:
        """A folder that a stopped run leaves for the next."""
        (folder := self.folder / KEPT / name).mkdir(exist_ok=True)
        return folder

    def wait_for(self, steps: Iterable[object], label: str, total: int) -> None:
        for done, _ in enumerate(steps, 1):
            self.progress(label, done, total)

    def writer(self, name: str) -> Writer:
        return Writer(self.folder, self.workers, partial(self.progress, f"{name}: writing"))

    def report(self, job: str, preview: Sheet, **sections: Any) -> dict[str, Any]:
        (self.folder / PREVIEW).write_bytes(preview.png())
        report = {"format": FORMAT, "job": job, "version": __version__, **sections}
        # What could not be measured is null: JSON has no NaN.
        text = to_json(report, indent=1, inf_nan_mode="null", fallback=lambda number: number.item())
        (self.folder / REPORT).write_bytes(text + b"\n")
        return dict(json.loads(text))


@contextmanager
def result_folder(
    folder: Path,
    files: Sequence[str],
    inputs: Sequence[Path],
    overwrite: bool,
    workers: int | None,
    progress: Progress | None,
    scheduler: str | None = None,
    depends_on: Sequence[object] = (),
) -> Iterator[Run]:
    """A run that may write `files`, and ends by writing its preview and report.

    It resumes from a stopped run's blocks if the `inputs` and all else that it `depends_on` are the same.
    """
    resume = fingerprint(inputs, files, depends_on) if depends_on else None
    with (
        small_cache(),
        staged(folder, [*files, PREVIEW, REPORT], overwrite=overwrite, inputs=inputs, resume=resume) as scratch,
    ):
        yield Run(scratch, workers or usable_cores(), progress or (lambda label, done, total: None), scheduler)


def for_each[Item](
    sources: RasterLike | Several, out: str | os.PathLike[str], job: Callable[[RasterLike, Path], Item]
) -> Item | list[Item]:
    """Run `job` on one source, or on each of several into a folder of its own. One failure does not stop the rest."""
    if not isinstance(sources, list | tuple):
        return job(sources, Path(out))
    results, errors = [], []
    for source, name in zip(sources, folder_names(sources), strict=True):
        try:
            results.append(job(source, Path(out, name)))
        except ReliefkitError as error:
            errors.append(error)
    if errors:
        raise BatchError(errors, results)
    return results


def folder_names(sources: Sequence[RasterLike]) -> list[str]:
    """Each source's stem. Where stems collide, parent folders are prefixed, and then the ending is added."""
    if not sources:
        raise InputError("There are no inputs. Pass at least one.")
    paths = [_path_of(source, number).absolute() for number, source in enumerate(sources, 1)]
    if repeated := [path for path, count in Counter(paths).items() if count > 1]:
        raise InputError(f"{repeated[0]} is given twice. Pass each input once.")
    twins = Counter(path.parent / path.stem for path in paths)
    names = [path.stem if twins[path.parent / path.stem] == 1 else f"{path.stem}_{path.suffix[1:]}" for path in paths]
    parents = [list(path.parts[1:-1]) for path in paths]
    while True:
        # Many disks do not tell capitals from small letters.
        counts = Counter(name.casefold() for name in names)
        colliding = [index for index, name in enumerate(names) if counts[name.casefold()] > 1]
        if not colliding:
            return names
        for index in colliding:
            names[index] = f"{parents[index].pop() if parents[index] else index + 1}_{names[index]}"


def _path_of(source: Any, number: int) -> Path:
    if remote.is_url(source):
        return Path("/", *(part for part in unquote(urlsplit(source).path).split("/") if part.strip(".")))
    if isinstance(source, str) or hasattr(type(source), "__fspath__"):
        return Path(source)
    return getattr(source, "path", None) or Path(f"array_{number}")
