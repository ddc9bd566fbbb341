"""Box arithmetic, for NumPy arrays and tensors alike.

A box is (x1, y1, x2, y2), zero-based and half-open, so its width is x2 - x1 with no +1.
"""

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", NDArray[Any], "Tensor")


def area(boxes: Array) -> Array:
    """[..., 4] -> [...]."""
    product: Array = (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
    return product


def intersection(a: Array, b: Array) -> Array:
    """Shared area of boxes that broadcast against each other: [..., 4] -> [...]."""
    # One axis at a time, because an innermost loop of two is several times slower.
    width = a[..., 2].clip(max=b[..., 2]) - a[..., 0].clip(min=b[..., 0])
    height = a[..., 3].clip(max=b[..., 3]) - a[..., 1].clip(min=b[..., 1])
    product: Array = width.clip(min=0) * height.clip(min=0)
    return product


def iou(a: Array, b: Array) -> Array:
    """IoU of boxes that broadcast against each other: [..., 4] -> [...]. Empty boxes give 0."""
    shared = intersection(a, b)
    ratio: Array = shared / (area(a) + area(b) - shared).clip(min=1e-12)
    return ratio


def pairwise_iou(a: Array, b: Array) -> Array:
    """[N, 4], [M, 4] -> [N, M]."""
    return iou(a[:, None], b[None])


def batched_nms(
    boxes: NDArray[np.floating],
    scores: NDArray[np.floating],
    groups: NDArray[np.integer],
    limit: float,
) -> NDArray[np.intp]:
    """Greedy non-maximum suppression within each group. Returns the kept indices, best first."""
    order = np.argsort(-scores, kind="stable")
    left, keep = order[np.argsort(groups[order], kind="stable")], np.zeros(len(order), bool)
    # Every group keeps its best box in the same round, so no table of all pairs is ever made.
    while len(left):
        best = left[np.searchsorted(groups[left], groups[left])]
        keep[best] = True
        left = left[(left != best) & (iou(boxes[left], boxes[best]) <= limit)]
    return order[keep[order]]
