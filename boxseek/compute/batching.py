"""Batching items that differ in shape."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from boxseek.compute.threads import map_on_cores

Item = TypeVar("Item")
T = TypeVar("T")


def batches_by_shape(shapes: Iterable[Hashable], limit: int) -> list[list[int]]:
    """The indices of `shapes`, in batches of one shape and at most `limit` items."""
    groups = defaultdict(list)
    for index, shape in enumerate(shapes):
        groups[shape].append(index)
    return [rows[i : i + limit] for rows in groups.values() for i in range(0, len(rows), limit)]


def map_by_shape(
    function: Callable[[list[Item]], Iterable[T]],
    items: Sequence[Item],
    shape: Callable[[Item], Hashable],
    limit: int,
) -> list[T]:
    """Apply `function` to batches of one shape, on every core. Results keep the items' order."""
    batches, results = batches_by_shape(map(shape, items), limit), dict[int, T]()
    done = map_on_cores(function, ([items[row] for row in rows] for rows in batches))
    for rows, outputs in zip(batches, done, strict=True):
        results.update(zip(rows, outputs, strict=True))
    return [results[row] for row in range(len(items))]
