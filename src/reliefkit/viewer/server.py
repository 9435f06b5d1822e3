"""The viewer's server. It has two routes, and neither takes a path on disk."""

from __future__ import annotations

import secrets
import socket
import threading

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from reliefkit.errors import OutputError, ReliefkitError
from reliefkit.viewer.document import page
from reliefkit.viewer.scene import Scene
from reliefkit.viewer.tiles import Tiles

LOOPBACK = "127.0.0.1"


class Server:
    """Serves a scene from a thread, until `close`."""

    def __init__(self, scene: Scene, port: int = 0) -> None:
        tiles = Tiles(scene)
        document = page(tiles)

        def tile(request: Request) -> Response:
            try:
                content = tiles.tile(**request.path_params)
            except ReliefkitError as error:
                return Response(str(error), 500, media_type="text/plain")
            return Response(content, 404 if content is None else 200, media_type="application/octet-stream")

        # Other users of this machine can reach the port, but cannot guess the path.
        root = f"/{secrets.token_urlsafe(12)}/"
        routes = [
            Route(root, lambda request: HTMLResponse(document)),
            Route(root + "{layer}/{level:int}/{row:int}/{col:int}", tile),
        ]
        # A web page could otherwise point a name of its own at this address, and read from it.
        hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
        try:
            listener = socket.create_server((LOOPBACK, port))
        except (OSError, OverflowError) as error:
            raise OutputError(
                f"Cannot listen on port {port} ({error}). Pass another --port, or leave it out."
            ) from error
        self.url = f"http://{LOOPBACK}:{listener.getsockname()[1]}{root}"
        app = Starlette(routes=routes, middleware=[hosts])
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="off"))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(0.5)  # an endless wait cannot be interrupted on Windows

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()
