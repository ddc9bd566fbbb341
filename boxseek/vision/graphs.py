"""Torch functions as OpenVINO graphs: traced once and cached, and then run with no torch."""

import os
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxseek.common import VERSION
from boxseek.common.environment import environment
from boxseek.common.errors import RunError
from boxseek.common.files import digest
from boxseek.compute.threads import core_count, in_pool
from boxseek.vision.cache import FeatureCache

GRAPHS_VERSION = 1  # raise it when traced code changes between releases
NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1"}  # or OpenVINO reports its use to its makers


class Trace(NamedTuple):
    function: Callable[..., Any]  # from tensors to a tensor, or to a flat tuple of them
    example: Sequence[Any]
    shapes: Sequence[Sequence[int]]  # of the inputs, with -1 where a length varies


def has_runtime() -> bool:
    return find_spec("openvino") is not None


def cached(key: object, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """An array that depends on `key` alone. A cache that can't be written only costs time."""
    store = FeatureCache("graphs")
    name = digest(repr((VERSION, GRAPHS_VERSION, key)).encode())
    with suppress(OSError):
        if name in store:
            return store[name]
    array = make()
    with suppress(RunError):
        store[name] = array
    return array


class Graph:
    """Call it with NumPy arrays, from any thread."""

    def __init__(self, key: object, trace: Callable[[], Trace], *, heavy: bool = False) -> None:
        """A `heavy` graph may compute in bf16, and takes every core if it is called alone."""
        openvino, core = _runtime()
        features = core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self._precision = "bf16" if heavy and "BF16" in features else "f32"
        self._heavy, self._compiled = heavy, dict[tuple[int, int], Any]()
        self._lock, self._local = threading.Lock(), threading.local()
        # What OpenVINO exports is optimised for this processor, and a home may be shared.
        simd = np.show_config(mode="dicts")["SIMD Extensions"], os.getenv("ONEDNN_MAX_CPU_ISA")
        machine = openvino.__version__, features, simd
        self._blob = cached((key, machine), lambda: self._compile(trace()))

    def __call__(self, *inputs: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        cores = core_count()
        shape = (1, cores) if self._heavy and not in_pool() else (cores, 1)
        requests = vars(self._local)
        if (name := str(shape)) not in requests:
            requests[name] = self._load(*shape).create_infer_request()
        outputs: tuple[NDArray[Any], ...] = requests[name].infer(inputs).to_tuple()
        return outputs

    def _options(self, streams: int, threads_each: int) -> dict[str, object]:
        return {
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": streams * threads_each,
            "ENABLE_CPU_PINNING": False,
            "INFERENCE_PRECISION_HINT": self._precision,
        }

    def _compile(self, trace: Trace) -> NDArray[np.uint8]:
        import torch

        (openvino, core), example = _runtime(), tuple(trace.example)
        with environment(NO_TELEMETRY), warnings.catch_warnings(action="ignore"), torch.no_grad():
            traced = torch.jit.trace(trace.function, example, check_trace=False)
            model = openvino.convert_model(traced, example_input=example, input=list(trace.shapes))
        blob = core.compile_model(model, "CPU", self._options(1, 1)).export_model()
        return np.frombuffer(blob.getvalue(), np.uint8)

    def _load(self, streams: int, threads_each: int) -> Any:
        openvino, core = _runtime()
        with self._lock:
            if (streams, threads_each) not in self._compiled:
                blob, options = (
                    openvino.Tensor(np.array(self._blob)),
                    self._options(streams, threads_each),
                )
                self._compiled[streams, threads_each] = core.import_model(blob, "CPU", options)
            return self._compiled[streams, threads_each]


@cache
def _runtime() -> tuple[Any, Any]:
    with environment(NO_TELEMETRY):
        import openvino

    return openvino, openvino.Core()
