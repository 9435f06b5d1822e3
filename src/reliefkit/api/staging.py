"""How the files of a result or a model appear whole or not at all, and how a stopped run's work is kept."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic_core import to_json

from reliefkit.errors import OutputError
from reliefkit.files import file_states
from reliefkit.version import __version__

UNFINISHED, KEPT, LOCK = ".unfinished", "kept", ".lock"


def fingerprint(files: Iterable[Path], *settings: object) -> str:
    """It changes with the release, the settings, and the files' sizes and times."""
    return hashlib.sha256(to_json([__version__, file_states(files), settings], fallback=str)).hexdigest()[:12]


def scratch_in(folder: Path, resume: str | None) -> Path:
    return folder / f"{UNFINISHED}-{resume or 'once'}"


@contextmanager
def staged(
    folder: Path, files: Sequence[str], *, overwrite: bool, inputs: Sequence[Path] = (), resume: str | None = None
) -> Iterator[Path]:
    """A scratch folder. Those of `files` written there move into `folder`, in order, if all goes well.

    The last of them marks the result as complete: an old one is the first thing removed. With `resume`, a
    `fingerprint`, what is in its subfolder `KEPT` outlives a run that is stopped, for the next with the same one.
    """
    scratch = scratch_in(folder, resume)
    try:
        with _locked(folder):
            _check_replaceable(folder, files, overwrite, inputs)
            _clear(scratch, keep=bool(resume))
            (scratch / KEPT).mkdir(parents=True, exist_ok=True)
            try:
                yield scratch
            except BaseException:
                _clear(scratch, keep=bool(resume))
                raise
            for name in reversed(files):
                # QGIS keeps statistics and overviews in these, and would show the old ones.
                for stale in (name, f"{name}.aux.xml", f"{name}.ovr"):
                    (folder / stale).unlink(missing_ok=True)
            for path in filter(Path.exists, (scratch / name for name in files)):
                path.replace(folder / path.name)
            # A single file, such as a mesh, may be written beside another job's unfinished work.
            for finished in folder.glob(f"{UNFINISHED}-*") if resume else [scratch]:
                shutil.rmtree(finished, ignore_errors=True)
    except OSError as error:
        raise OutputError(
            f"Cannot write to {folder} ({error.strerror or error}). Choose a folder that is writable and has room."
        ) from error


def write_files(folder: Path, contents: Mapping[str, bytes], *, overwrite: bool, inputs: Sequence[Path]) -> None:
    with staged(folder, list(contents), overwrite=overwrite, inputs=inputs) as scratch:
        for name, content in contents.items():
            (scratch / name).write_bytes(content)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system frees the lock of a run that is killed. A folder made here is removed again if it stays empty."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / LOCK, blocking=False):
            try:
                yield
            finally:
                with suppress(OSError):
                    (folder / LOCK).unlink()
    except Timeout as error:
        raise OutputError(f"Another run is writing to {folder}. Wait for it, or choose another folder.") from error
    finally:
        for path in created:
            with suppress(OSError):
                path.rmdir()


def _check_replaceable(folder: Path, files: Sequence[str], overwrite: bool, inputs: Sequence[Path]) -> None:
    for path in (folder / name for name in files if (folder / name).exists()):
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise OutputError(f"{path} is an input, and the result would replace it. Choose another folder.")
        if not overwrite:
            raise OutputError(f"{path} already exists. Pass --overwrite to replace it, or choose another folder.")


def _clear(scratch: Path, *, keep: bool) -> None:
    keep = keep and any(path.is_file() for path in (scratch / KEPT).rglob("*"))
    for path in [path for path in scratch.iterdir() if path.name != KEPT] if keep else [scratch]:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
