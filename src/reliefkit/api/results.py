"""Result folders: what they are called, and how they appear whole or not at all."""

from __future__ import annotations

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from reliefkit.errors import BatchError, InputError, OutputError, ReliefkitError
from reliefkit.version import __version__

if TYPE_CHECKING:
    from reliefkit.raster.reading import RasterLike

FORMAT = 1
REPORT, PREVIEW = "report.json", "preview.png"

Progress = Callable[[str, int, int], None]
"""Told what is being done, how many of its steps are finished, and how many there are."""

Item = TypeVar("Item")


def counted(items: Iterable[Item], label: str, total: int, progress: Progress | None) -> Iterator[Item]:
    for done, item in enumerate(items, 1):
        if progress:
            progress(label, done, total)
        yield item


@contextmanager
def staged(folder: Path, files: Sequence[str], *, overwrite: bool, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """A scratch folder. Those of `files` written there move into `folder`, in order, if all goes well.

    The last of them marks the result as complete: an old one is the first thing removed.
    """
    try:
        for path in (folder / name for name in files if (folder / name).exists()):
            if any(source.exists() and path.samefile(source) for source in inputs):
                raise OutputError(f"{path} is an input, and the result would replace it. Choose another folder.")
            if not overwrite:
                raise OutputError(f"{path} already exists. Pass --overwrite to replace it, or choose another folder.")
        created = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
                yield Path(scratch)
                for name in reversed(files):
                    # QGIS keeps statistics and overviews in these, and would show the old ones.
                    for stale in (name, f"{name}.aux.xml", f"{name}.ovr"):
                        (folder / stale).unlink(missing_ok=True)
                for path in filter(Path.exists, (Path(scratch, name) for name in files)):
                    path.replace(folder / path.name)
        finally:
            for path in created:
                with suppress(OSError):
                    path.rmdir()  # only if nothing was put there
    except OSError as error:
        raise OutputError(
            f"Cannot write to {folder} ({error.strerror or error}). Choose a folder that is writable and has room."
        ) from error


def write_report(folder: Path, job: str, **sections: Any) -> dict[str, Any]:
    text = json.dumps({"format": FORMAT, "job": job, "version": __version__, **sections}, indent=1, allow_nan=False)
    (folder / REPORT).write_text(text + "\n", encoding="utf-8")
    return dict(json.loads(text))


def for_each(sources: Sequence[RasterLike], out: Path, job: Callable[[RasterLike, Path], Item]) -> list[Item]:
    """Run `job` on each source, into a folder of its own. One that fails does not stop the rest."""
    results, errors = [], []
    for source, name in zip(sources, folder_names(sources), strict=True):
        try:
            results.append(job(source, out / name))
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
    if isinstance(source, str) or hasattr(type(source), "__fspath__"):
        return Path(source)
    return getattr(source, "path", None) or Path(f"array_{number}")
