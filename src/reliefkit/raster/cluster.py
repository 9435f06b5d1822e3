"""Windows computed on a Dask cluster. Workers read the inputs themselves and send back blocks."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from typing import Any

from reliefkit.errors import InputError, ReliefkitError, require
from reliefkit.raster.blocks import in_order
from reliefkit.raster.tiling import Window

PATIENCE = 30  # seconds, for the scheduler and for its first worker


class Cluster:
    def __init__(self, address: str) -> None:
        require("distributed", extra="cluster", purpose="--scheduler")
        self.address = address

    def map[Block](
        self, function: Callable[[Window], Block], windows: Iterable[Window]
    ) -> Iterator[tuple[Window, Block]]:
        import cloudpickle
        from distributed import KilledWorker

        with self._connected() as client:
            # As a task and not as scattered data, so that the scheduler can make it again for a new worker.
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # that it is large
                shared = client.submit(cloudpickle.loads, cloudpickle.dumps(function), pure=False)

            def submit(window: Window) -> Any:
                return client.submit(_call, shared, list(window), pure=False)

            try:
                yield from in_order(submit, windows, lambda: 3 * max(sum(client.nthreads().values()), 1))
            except KilledWorker as error:
                raise ReliefkitError("One window killed several workers in turn. Give them more memory.") from error
            except CancelledError as error:
                raise ReliefkitError(
                    f"The scheduler at {self.address} stopped. Start it, and run this again."
                ) from error

    def _connected(self) -> Any:
        from distributed import Client

        connection: Future[Any] = Future()

        def connect() -> None:
            try:
                connection.set_result(Client(self.address, timeout=PATIENCE, set_as_default=False))
            except Exception as error:
                connection.set_exception(error)

        # Dask would wait for ever on a port that takes the call and says nothing, such as its own dashboard's.
        threading.Thread(target=connect, daemon=True).start()
        try:
            client = connection.result(PATIENCE)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {self.address}. Check the address.") from error
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError as error:
            client.close()
            raise InputError(f"The scheduler at {self.address} has no workers. Start one with dask worker.") from error
        return client


def _call[Block](function: Callable[[Window], Block], edges: list[int]) -> Block:
    return function(Window(*edges))
