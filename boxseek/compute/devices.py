"""Which device and precision to compute in, and how to keep a GPU busy."""

import itertools
from collections.abc import Callable
from typing import Literal, TypeVar

import torch

Precision = Literal["auto", "bf16", "fp32"]
T = TypeVar("T")

EAGER_STEPS = 3


def pick_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.device(name)


def pick_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    """bf16 only where the hardware has it: emulated, it is several times slower than fp32."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bf16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def mixed_precision(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Products in `dtype` over fp32 weights. No cache, which a CUDA graph could not record."""
    enabled = dtype != torch.float32
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


def cuda_graphed(
    step: Callable[[], T], generator: torch.Generator, fixed_shapes: bool
) -> Callable[[], T]:
    """On CUDA, `step` as a CUDA graph, so that its many small kernels cost one launch.

    With `fixed_shapes`, `step` must draw only from `generator` and never synchronise, and what it
    returns is overwritten by the next call.
    """
    if generator.device.type != "cuda" or not fixed_shapes:
        return step
    graph, outputs, calls = torch.cuda.CUDAGraph(), list[T](), itertools.count()
    graph.register_generator_state(generator)

    def replay() -> T:
        # Optimisers and cuBLAS allocate in their first steps, which a graph must not record.
        if next(calls) < EAGER_STEPS:
            return step()
        if not outputs:
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                outputs.append(step())
        graph.replay()
        return outputs[0]

    return replay
