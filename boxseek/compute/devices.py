"""Which device and precision to compute in, and how to keep a GPU busy."""

import itertools
import re
import warnings
from collections.abc import Callable
from typing import TypeVar

import torch

from boxseek.common.errors import ConfigError, DeviceError
from boxseek.compute.target import Precision
from boxseek.config.schema import DEVICE_NAME

T = TypeVar("T")

EAGER_STEPS = 3


def usable_gpus() -> list[int]:
    """The indices of the cards that this build of torch has kernels for. Takes no GPU memory."""
    if not torch.cuda.is_available():
        return []
    return [index for index in range(torch.cuda.device_count()) if _has_kernels(index)]


def _has_kernels(index: int) -> bool:
    """Machine code (sm_86) runs on later cards of its generation; PTX (compute_86) on any later."""
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    try:
        card = torch.cuda.get_device_capability(index)
    except RuntimeError:  # a broken driver, or a fork of a process that has used CUDA
        return False
    return not builds or any(  # ROCm names its builds otherwise
        card >= (int(major), int(minor)) and (kind == "compute" or card[0] == int(major))
        for kind, major, minor in builds
    )


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` and `cuda` take a GPU that works. Where none does, `auto` takes the CPU."""
    name = str(name)
    if not (parsed := DEVICE_NAME.fullmatch(name)):
        raise ConfigError(f"There is no device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    if name == "cpu":
        return torch.device("cpu")
    usable = usable_gpus()
    wanted = [index for index in usable if parsed[1] is None or index == int(parsed[1])]
    faults = []
    for index in sorted(wanted, key=lambda index: index != torch.cuda.current_device()):
        device = torch.device("cuda", index)
        try:
            torch.ones(1, device=device).item()
        except RuntimeError as error:  # it is full, or another process has it to itself
            faults.append(f"{device} can't be used ({str(error).splitlines()[0]})")
        else:
            return device
    if name != "auto":
        reason = "; ".join(faults) or _why_absent(usable)
        raise DeviceError(f"Can't run on {name}: {reason}. Choose another --device, such as cpu.")
    if faults:
        warnings.warn(f"Running on the CPU: {'; '.join(faults)}.", stacklevel=2)
    return torch.device("cpu")


def _why_absent(usable: list[int]) -> str:
    if usable:
        return "the usable GPUs are " + ", ".join(f"cuda:{index}" for index in usable)
    if torch.cuda.is_available():
        return f"torch {torch.__version__} can't run on this machine's GPU"
    return f"torch {torch.__version__} finds no GPU"


def pick_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    """bf16 only where the hardware has it: emulated, it is several times slower than fp32."""
    if precision != "auto":
        use_bf16 = precision == "bf16"
    elif device.type == "cuda":
        with torch.cuda.device(device):
            use_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        use_bf16 = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if use_bf16 else torch.float32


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
    if torch.__version__ < "2.14":  # later versions register a generator when it first draws
        graph.register_generator_state(generator)

    def replay() -> T:
        # Optimisers and cuBLAS allocate in their first steps, which a graph must not record.
        if next(calls) < EAGER_STEPS:
            return step()
        if not outputs:
            stream = torch.cuda.Stream(generator.device)  # torch's own may be on another card
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                outputs.append(step())
        graph.replay()
        return outputs[0]

    return replay
