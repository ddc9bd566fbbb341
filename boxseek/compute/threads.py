"""Using every core with one item on each, which scales better than splitting each operation."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
T = TypeVar("T")


def map_on_cores(
    function: Callable[[Item], T], items: Iterable[Item], ahead: int = 0
) -> Iterator[T]:
    """`map` on as many threads as torch may use, at most a few items, plus `ahead`, in advance."""
    threads = torch.get_num_threads()
    if threads == 1:
        yield from map(function, items)
        return
    pending = deque[Future[T]]()
    for item in items:
        pending.append(_pool(threads).submit(function, item))
        if len(pending) > 2 * threads + ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Kept for good, because each thread compiles and caches its own kernels."""
    everyone = threading.Barrier(threads)

    def use_one_core(_: int) -> None:
        torch.get_num_threads()  # torch sets a thread up on first use, undoing the next line
        torch.set_num_threads(1)
        everyone.wait()

    pool = ThreadPoolExecutor(threads, "boxseek")
    list(pool.map(use_one_core, range(threads)))
    torch.set_num_threads(threads)  # the call above also changed what new threads start with
    return pool


def _after_fork() -> None:
    """A forked child has none of its parent's threads, so our pool and OpenMP's would wait for
    them for ever. It works on one core, which also suits one worker among several.
    """
    _pool.cache_clear()
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_after_fork)
