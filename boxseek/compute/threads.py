"""Using every core with one item on each, which scales better than splitting each operation."""

import functools
import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from types import ModuleType
from typing import TypeVar

import psutil

Item = TypeVar("Item")
T = TypeVar("T")

_this_thread = threading.local()
_forked = False


def core_count() -> int:
    """As many as torch may use, or would if it were imported. The pool's threads count them too."""
    if in_pool():
        return int(_this_thread.cores)
    if torch := sys.modules.get("torch"):
        return int(torch.get_num_threads())
    return 1 if _forked else _default_cores()


def in_pool() -> bool:
    return hasattr(_this_thread, "cores")


@functools.cache
def _default_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(
        allowed, (asked.isdigit() and int(asked)) or psutil.cpu_count(logical=False) or allowed
    )


def map_on_cores(
    function: Callable[[Item], T], items: Iterable[Item], ahead: int = 0
) -> Iterator[T]:
    """`map` on a thread for each core, at most a few items, plus `ahead`, in advance."""
    threads, rest = core_count(), iter(items)
    first = list(itertools.islice(rest, min(threads, 2)))
    items = itertools.chain(first, rest)
    if len(first) < 2 or in_pool():  # a lone item may use every core itself
        yield from map(function, items)
        return
    pending = deque[Future[T]]()
    for item in items:
        pending.append(_pool(threads, sys.modules.get("torch")).submit(function, item))
        if len(pending) > 2 * threads + ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@functools.cache
def _pool(threads: int, torch: ModuleType | None) -> ThreadPoolExecutor:
    """Kept for good, because each thread compiles and caches its own kernels."""
    everyone = threading.Barrier(threads)

    def use_one_core(_: int) -> None:
        _this_thread.cores = threads
        if torch:
            torch.get_num_threads()  # torch sets a thread up on first use, undoing the next line
            torch.set_num_threads(1)
        everyone.wait()

    pool = ThreadPoolExecutor(threads, "boxseek")
    list(pool.map(use_one_core, range(threads)))
    if torch:
        torch.set_num_threads(threads)  # the calls above changed what new threads start with
    return pool


def _after_fork() -> None:
    """A forked child has none of its parent's threads, so our pool and OpenMP's would wait for
    them for ever. It works on one core, which also suits one worker among several.
    """
    global _forked
    _forked = True
    _pool.cache_clear()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_after_fork)
