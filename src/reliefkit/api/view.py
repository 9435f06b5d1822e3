"""`view`: any result or DEM in 3D, in a browser, a notebook or one file."""

from __future__ import annotations

import html
import os
import sys
import webbrowser
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from reliefkit.api.inputs import Inputs
from reliefkit.api.scenes import open_scene
from reliefkit.api.staging import write_files
from reliefkit.errors import InputError
from reliefkit.raster.reading import RasterLike
from reliefkit.raster.units import ZUnit
from reliefkit.viewer.document import standalone
from reliefkit.viewer.scene import Scene

if TYPE_CHECKING:
    from reliefkit.viewer.server import Server


@dataclass(frozen=True)
class Page:
    """The viewer as one HTML document, which a notebook shows in place."""

    text: str = field(repr=False)
    pixel_size: float
    """In metres: the scene's own, or that to which it was thinned."""
    path: Path | None = None

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{html.escape(self.text)}" style="width: 100%; height: 600px; border: 0"></iframe>'


@dataclass(frozen=True)
class Viewer:
    """The viewer, served until `close` or the end of a `with`, or until Python exits."""

    url: str
    opened: bool
    """Whether a browser was found to open it in."""
    _server: Server = field(repr=False)
    _inputs: Inputs = field(repr=False)

    def wait(self) -> None:
        self._server.wait()

    def close(self) -> None:
        self._server.close()
        self._inputs.close()

    def __enter__(self) -> Viewer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def view(
    source: RasterLike,
    out: str | os.PathLike[str] | None = None,
    *,
    image: RasterLike | None = None,
    compare: RasterLike | None = None,
    max_mb: float = 20.0,
    port: int = 0,
    browser: bool = True,
    pixel_size: float | None = None,
    z_unit: ZUnit | None = None,
    overwrite: bool = False,
) -> Page | Viewer:
    """Show a result folder or a DEM: served on this machine, or written to the HTML file `out`.

    A file, and the page that a notebook is given, hold their own data, thinned to fit in `max_mb` megabytes.
    `image` is a photo to drape, and `compare` a second surface to swipe against.
    """
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} is not an HTML file. Pass a name such as -o scene.html.")
    with Inputs(pixel_size, z_unit) as inputs:
        scene = open_scene(source, inputs, image, compare)
        if out is None and "ipykernel" not in sys.modules:
            from reliefkit.viewer.server import Server

            server = Server(scene, port)
            return Viewer(server.url, browser and open_browser(server.url), server, inputs)
        return _page(scene, None if out is None else Path(out), max_mb, inputs, overwrite)


def _page(scene: Scene, path: Path | None, max_mb: float, inputs: Inputs, overwrite: bool) -> Page:
    text, thinning = standalone(scene, max_mb)
    if path:
        write_files(path.parent, {path.name: text.encode()}, overwrite=overwrite, inputs=inputs.files)
    return Page(text, thinning * max(scene.location.pixel_size), path)


def open_browser(url: str) -> bool:
    # With no display, Python would start a text browser, which cannot draw the page.
    has_display = sys.platform in ("darwin", "win32") or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )
    return has_display and webbrowser.open(url)
