"""How the files of a result or a model appear whole or not at all, and how a stopped run's work is kept."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic_core import to_json

from reliefkit.errors import OutputError
from reliefkit.files import file_states
from reliefkit.version import __version__

UNFINISHED, KEPT, LOCK = ".unfinished", "kept", ".reliefkit.lock"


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
    with _writable(folder), _locked(folder):
        _check_replaceable(folder, files, overwrite, inputs)
        _clear(scratch, keep=bool(resume))
        (scratch / KEPT).mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
        except BaseException:
            _clear(scratch, keep=bool(resume))
            raise
        _publish(scratch, folder, files)
        for finished in folder.glob(f"{UNFINISHED}-*"):
            shutil.rmtree(finished, ignore_errors=True)


def write_files(folder: Path, contents: Mapping[str, bytes], *, overwrite: bool, inputs: Sequence[Path]) -> None:
    """A few files, such as a mesh, in a folder that other runs may be using."""
    with _writable(folder), tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
        _check_replaceable(folder, list(contents), overwrite, inputs)
        for name, content in contents.items():
            Path(scratch, name).write_bytes(content)
        _publish(Path(scratch), folder, list(contents))


@contextmanager
def _writable(folder: Path) -> Iterator[None]:
    """A folder made here is removed again if it stays empty."""
    created = []
    try:
        created = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot write to {folder} ({error.strerror or error}). Choose a folder that is writable and has room."
        ) from error
    finally:
        for path in created:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system frees the lock of a run that is killed."""
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise OutputError(f"Another run is writing to {folder}. Wait for it, or choose another folder.") from error
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / LOCK).unlink()
        lock.release()


def _publish(scratch: Path, folder: Path, files: Sequence[str]) -> None:
    written = [scratch / name for name in files if (scratch / name).exists()]
    for path in written:
        # Or a power cut could leave the names without their contents.
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    for name in reversed(files):
        # QGIS keeps statistics and overviews in these, and would show the old ones.
        for stale in (name, f"{name}.aux.xml", f"{name}.ovr"):
            (folder / stale).unlink(missing_ok=True)
    for path in written:
        path.replace(folder / path.name)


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
