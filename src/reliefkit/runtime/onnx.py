"""Running a network on ONNX Runtime."""

from __future__ import annotations

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import onnxruntime

from reliefkit.arrays import FloatArray
from reliefkit.errors import ModelError

_loading = threading.Lock()


class Runner:
    """A graph as a function that threads may share. Each call uses one core: windows are what runs in parallel.

    It holds the graph's bytes, so it can be sent to a cluster's workers, and a graph cannot name other files to read.
    """

    def __init__(self, graph: Path) -> None:
        self.name, self.graph = str(graph), graph.read_bytes()

    def __call__(self, *inputs: FloatArray) -> FloatArray:
        with _loading:
            session = _session(self.graph, self.name)
        names = [argument.name for argument in session.get_inputs()]
        answer: FloatArray = session.run(None, dict(zip(names, inputs, strict=True)))[0]
        return answer


@lru_cache(maxsize=2)
def _session(graph: bytes, name: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        raise ModelError(f"{name} is not a network that ONNX Runtime can run. Copy the model again.") from error
