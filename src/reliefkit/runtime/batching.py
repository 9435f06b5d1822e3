"""Calls from many threads, joined into batches for a GPU."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from reliefkit.arrays import FloatArray

Call = tuple[tuple[FloatArray, ...], Future[FloatArray]]


def batched(run: Callable[..., FloatArray], most: int, lanes: int = 2) -> Callable[..., FloatArray]:
    """`run` for batches of one. Calls that wait for a lane go together. One lane copies while another computes."""
    waiting: list[Call] = []
    lock, free = threading.Lock(), threading.Semaphore(lanes)

    def take(own: Call) -> list[Call]:
        with lock:
            if not any(call is own for call in waiting):
                return []
            shapes = [values.shape for values in own[0]]
            alike = [call for call in waiting if call is not own and [v.shape for v in call[0]] == shapes]
            group = [own, *alike[: most - 1]]
            waiting[:] = [call for call in waiting if not any(call is taken for taken in group)]
            return group

    def call(*inputs: FloatArray) -> FloatArray:
        own: Call = inputs, Future()
        with lock:
            waiting.append(own)
        with free:
            if group := take(own):
                try:
                    answers = run(*map(np.concatenate, zip(*(arrays for arrays, _ in group), strict=True)))
                    for index, (_, future) in enumerate(group):
                        future.set_result(answers[index : index + 1])
                except BaseException as error:
                    for _, future in group:
                        future.set_exception(error)
        return own[1].result()

    return call
