"""Numba's decorator with this package's options, typed so that callers stay checked."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}


def compiled(function: Function) -> Function:
    """Compile on the first call, keep the result on disk, and run without the GIL."""
    return cast(Function, numba.njit(**OPTIONS)(function))


def vectorised(function: Function) -> Function:
    """As `compiled`, and free to reorder sums, without which they can't use SIMD."""
    return cast(Function, numba.njit(fastmath={"reassoc", "contract"}, **OPTIONS)(function))


def inlined(function: Function) -> Function:
    """As `compiled`, for the small helpers of an inner loop."""
    return cast(Function, numba.njit(forceinline=True, **OPTIONS)(function))
