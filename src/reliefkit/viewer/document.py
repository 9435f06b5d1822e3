"""The viewer's page as one HTML document, with its scripts inside it and, to be mailed, its tiles too."""

from __future__ import annotations

import base64
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

from pydantic_core import to_json

from reliefkit.errors import InputError
from reliefkit.raster.blocks import usable_cores
from reliefkit.viewer.reports import templates
from reliefkit.viewer.scene import Scene
from reliefkit.viewer.tiles import Tiles


def page(tiles: Tiles, embedded: dict[str, str] | None = None) -> str:
    """Without `embedded` tiles, the page asks its server for them."""
    package = files("reliefkit.viewer")
    scripts = {script.name.removesuffix(".js"): script for script in (package / "page").iterdir()}
    scripts["three"] = package / "vendor" / "three.min.js"
    modules = {name: f"data:text/javascript;base64,{_text(script.read_bytes())}" for name, script in scripts.items()}
    data = to_json({**tiles.describe(), "tiles": embedded}, inf_nan_mode="null", bytes_mode="base64").decode()
    return templates.get_template("viewer.html").render(
        title=tiles.scene.title,
        modules={"imports": modules},
        # Inside a script element, only this character can start something that is not data.
        data=data.replace("<", "\\u003c"),
    )


def standalone(scene: Scene, megabytes: float) -> tuple[str, int]:
    """The page with as many levels as fit, and how many of the scene's pixels its finest one joins."""
    tiles, embedded = Tiles(scene), dict[str, str]()
    room, finest = megabytes * 1e6 - len(page(tiles, embedded).encode()), tiles.coarsest + 1
    with ThreadPoolExecutor(usable_cores()) as pool:
        while finest:
            addresses = list(tiles.addresses(finest - 1))
            contents = pool.map(lambda address: _text(tiles.tile(*address) or b""), addresses)
            level = dict(zip(("/".join(map(str, address)) for address in addresses), contents, strict=True))
            if (size := sum(len(key) + len(content) + 6 for key, content in level.items())) > room:
                break
            embedded, room, finest = embedded | level, room - size, finest - 1
            if 2.5 * size > room:  # the next is about four times this one
                break
    if not embedded:
        raise InputError(f"The page does not fit in {megabytes:g} MB, even at its coarsest. Pass a larger --max-mb.")
    return page(Tiles(scene, finest), embedded), 2**finest


def _text(content: bytes) -> str:
    return base64.b64encode(content).decode()
