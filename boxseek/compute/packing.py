"""msgpack with arrays and tensors: the one encoding of chunks, weights and checkpoints.

Unlike pickle, reading it runs no code. Unlike safetensors, it holds nested state, and it packs a
chunk in under half the time.
"""

from typing import Any

import msgpack
import numpy as np
import torch

_ARRAY, _TENSOR = "__array__", "__tensor__"


def pack(value: object) -> bytes:
    return bytes(msgpack.packb(value, default=_encode))


def unpack(packed: bytes) -> Any:
    """Tensors come back on the CPU, and tuples as lists."""
    return msgpack.unpackb(packed, object_hook=_decode, strict_map_key=False)


def _encode(value: object) -> dict[str, object]:
    if isinstance(value, torch.Tensor):
        raw = (
            value.detach()
            .cpu()
            .flatten()
            .clone(memory_format=torch.contiguous_format)
            .view(torch.uint8)
            .numpy()
        )
        return {_TENSOR: [str(value.dtype).removeprefix("torch."), list(value.shape), raw.data]}
    if isinstance(value, np.ndarray):
        return {_ARRAY: [value.dtype.str, value.shape, value.tobytes()]}
    raise TypeError(f"can't pack a {type(value).__name__}")


def _decode(value: dict[Any, Any]) -> object:
    if _TENSOR in value:
        dtype, shape, raw = value[_TENSOR]
        tensor = torch.empty(shape, dtype=getattr(torch, dtype))
        tensor.view(-1).view(torch.uint8).numpy()[:] = np.frombuffer(raw, np.uint8)
        return tensor
    if _ARRAY in value:
        dtype, shape, raw = value[_ARRAY]
        return np.frombuffer(raw, dtype).reshape(shape).copy()
    return value
