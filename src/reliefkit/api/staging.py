"""How the files of a result or a model appear whole, or not at all."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from reliefkit.errors import OutputError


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


def write_files(folder: Path, contents: Mapping[str, bytes], *, overwrite: bool, inputs: Sequence[Path]) -> None:
    with staged(folder, list(contents), overwrite=overwrite, inputs=inputs) as scratch:
        for name, content in contents.items():
            (scratch / name).write_bytes(content)
