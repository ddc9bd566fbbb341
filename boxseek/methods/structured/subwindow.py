"""Efficient subwindow search: Algorithm 1 of Blaschko and Lampert, with the loss bound (12).

Sets of boxes wait in a priority queue, ordered by an upper bound on their scores. Three additions
keep the result exact and make it cheaper:

- a set whose bound can't beat the best box so far, at first a greedy guess, is never queued;
- a small set is scanned with Kadane's recurrence, which costs less than splitting it further;
- while the queue is full the search goes depth first, so memory is bounded on any map.
"""

import heapq

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxseek.methods.structured.jit import compiled, inlined

Table = NDArray[np.float64]
Box = tuple[int, int, int, int]
Truth = tuple[float, float, float, float]
# The least and the greatest value of x1, y1, x2 and y2, in that order.
BoxSet = tuple[int, int, int, int, int, int, int, int]

QUEUE_LIMIT = 1 << 16
SCAN_STEPS = 4096  # sets that take at most this many steps to scan are not split
NO_TRUTH = (0.0, 0.0, 0.0, 0.0)


def best_subwindow(
    weights: ArrayLike, truth: ArrayLike | None = None
) -> tuple[NDArray[np.int64], float]:
    """The non-empty box with the largest sum of weights, plus 1 − IoU with `truth` if given.

    weights: [H, W]. truth: (x1, y1, x2, y2) in cells, not necessarily whole ones.
    Returns the box, zero-based and half-open, and its score.

        >>> best_subwindow([[-1, 2, 3], [-4, 1, -2]])
        (array([1, 0, 3, 1]), 5.0)
    """
    box, score = _search(_checked_weights(weights), _checked_truth(truth), QUEUE_LIMIT, SCAN_STEPS)
    return np.array(box), score


def _checked_weights(weights: ArrayLike) -> Table:
    values = np.asarray(weights)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"weights must be real numbers, not {values.dtype}")
    if values.ndim != 2:
        raise ValueError(f"weights must have two dimensions, [H, W], not shape {values.shape}")
    if values.size == 0:
        raise ValueError(f"weights is empty: shape {values.shape} holds no box")
    return np.ascontiguousarray(values, dtype=np.float64)


def _checked_truth(truth: ArrayLike | None) -> Truth:
    if truth is None:
        return NO_TRUTH
    box = np.asarray(truth, dtype=np.float64)
    if box.shape != (4,):
        raise ValueError(f"truth must be one box, (x1, y1, x2, y2), not shape {box.shape}")
    x1, y1, x2, y2 = box.tolist()
    if not (0 < x2 - x1 < np.inf and 0 < y2 - y1 < np.inf):
        raise ValueError(f"truth must be finite, with x1 < x2 and y1 < y2, not {box.tolist()}")
    return x1, y1, x2, y2


@compiled
def _search(weights: Table, truth: Truth, queue_limit: int, scan_steps: int) -> tuple[Box, float]:
    height, width = weights.shape
    total, positive = _integral_images(weights)
    best_box, ceiling = _first_guess(total), np.inf
    if positive[height, width] == 0:
        # No box beats the largest cell, yet the usual bound is zero for any set with a thin box.
        y, x = divmod(int(weights.argmax()), width)
        best_box = (x, y, x + 1, y + 1)
        ceiling = _box_sum(total, best_box)
    best = _box_sum(total, best_box) + _loss_bound(truth, best_box, best_box)

    queue = [(-np.inf, (0, width - 1, 0, height - 1, 1, width, 1, height))]
    overflow = queue[:0]
    while len(queue) + len(overflow) > 0:
        priority, boxes = overflow.pop() if len(overflow) > 0 else heapq.heappop(queue)
        if -priority <= best:
            continue
        left, last_left, top, last_top, first_right, right, first_bottom, bottom = boxes
        strips = (last_top - top + 1) * (bottom - first_bottom + 1)
        if strips * (last_left - left + right - first_right + 2) <= scan_steps:
            best_box, best = _scan(total, positive, truth, boxes, best_box, best)
            continue
        for half in _split(boxes):
            outer = (half[0], half[2], half[5], half[7])
            inner = (half[1], half[3], half[4], half[6])
            bound = min(_sum_bound(total, positive, outer, inner), ceiling)
            bound += _loss_bound(truth, outer, inner)
            if bound <= best:
                continue
            if len(queue) < queue_limit:
                heapq.heappush(queue, (-bound, half))
            else:
                overflow.append((-bound, half))

    # Summed afresh, since differences of an integral image lose digits.
    x1, y1, x2, y2 = best_box
    score = _loss_bound(truth, best_box, best_box)
    for y in range(y1, y2):
        score += weights[y, x1:x2].sum()
    return best_box, score


@compiled
def _integral_images(weights: Table) -> tuple[Table, Table]:
    """Running sums of all the weights and of the positive ones, [H + 1, W + 1] each."""
    height, width = weights.shape
    tables = np.empty((2, height + 1, width + 1))
    total, positive = tables[0], tables[1]
    total[0] = positive[0] = 0.0
    for y in range(height):
        total[y + 1, 0] = positive[y + 1, 0] = row_total = row_positive = 0.0
        for x in range(width):
            row_total += weights[y, x]
            row_positive += (weights[y, x] + abs(weights[y, x])) / 2  # no branch to mispredict
            total[y + 1, x + 1] = total[y, x + 1] + row_total
            positive[y + 1, x + 1] = positive[y, x + 1] + row_positive
    if not np.isfinite(positive[height, width] - total[height, width]):
        raise ValueError("weights must be finite, but they hold NaN or infinity, or overflow")
    return total, positive


@compiled
def _first_guess(total: Table) -> Box:
    """A good box, found by choosing the best columns and the best rows in turn."""
    x1, y1, x2, y2 = 0, 0, total.shape[1] - 1, total.shape[0] - 1
    for _ in range(3):
        x1, x2 = _best_span(total[y1], total[y2])
        y1, y2 = _best_span(total[:, x1], total[:, x2])
    return x1, y1, x2, y2


@inlined
def _best_span(near: Table, far: Table) -> tuple[int, int]:
    """The ends of the best stretch of the strip between two lines of an integral image."""
    span, best, start, lowest = (0, 1), -np.inf, 0, 0.0
    for end in range(1, len(near)):
        running = far[end] - near[end]
        if running - lowest > best:
            span, best = (start, end), running - lowest
        if running < lowest:
            start, lowest = end, running
    return span


@inlined
def _split(boxes: BoxSet) -> tuple[BoxSet, BoxSet]:
    """Halve the widest of the four ranges, dropping edges that only make empty boxes."""
    l0, l1, t0, t1, r0, r1, b0, b1 = boxes
    widest = max(l1 - l0, t1 - t0, r1 - r0, b1 - b0)
    if widest == t1 - t0:
        cut = (t0 + t1) // 2
        low = (l0, l1, t0, cut, r0, r1, b0, b1)
        high = (l0, l1, cut + 1, t1, r0, r1, max(b0, cut + 2), b1)
    elif widest == b1 - b0:
        cut = (b0 + b1) // 2
        low = (l0, l1, t0, min(t1, cut - 1), r0, r1, b0, cut)
        high = (l0, l1, t0, t1, r0, r1, cut + 1, b1)
    elif widest == l1 - l0:
        cut = (l0 + l1) // 2
        low = (l0, cut, t0, t1, r0, r1, b0, b1)
        high = (cut + 1, l1, t0, t1, max(r0, cut + 2), r1, b0, b1)
    else:
        cut = (r0 + r1) // 2
        low = (l0, min(l1, cut - 1), t0, t1, r0, cut, b0, b1)
        high = (l0, l1, t0, t1, cut + 1, r1, b0, b1)
    return low, high


@inlined
def _strip_sum(integral: Table, y1: int, y2: int, x: int) -> float:
    """The sum of rows y1 to y2, left of x. Unsigned indices spare numba a test for negatives."""
    value: float = integral[np.uintp(y2), np.uintp(x)] - integral[np.uintp(y1), np.uintp(x)]
    return value


@inlined
def _box_sum(integral: Table, box: Box) -> float:
    x1, y1, x2, y2 = box
    return _strip_sum(integral, y1, y2, x2) - _strip_sum(integral, y1, y2, x1)


@inlined
def _sum_bound(total: Table, positive: Table, outer: Box, inner: Box) -> float:
    """At best a box between the two takes all of `inner`, and only what is positive around it."""
    # An empty `inner` is clamped, not tested for: around a branch numba would count references.
    inner = (inner[0], inner[1], max(inner[0], inner[2]), max(inner[1], inner[3]))
    return _box_sum(total, inner) + (_box_sum(positive, outer) - _box_sum(positive, inner))


@inlined
def _shared_area(truth: Truth, box: Box) -> float:
    width = min(truth[2], box[2]) - max(truth[0], box[0])
    height = min(truth[3], box[3]) - max(truth[1], box[1])
    return max(width, 0.0) * max(height, 0.0)


@inlined
def _loss_bound(truth: Truth, outer: Box, inner: Box) -> float:
    """Equation 12: the least intersection over the greatest union. Exact for a single box."""
    truth_area = (truth[2] - truth[0]) * (truth[3] - truth[1])
    if truth_area == 0:
        return 0.0
    outer_area = (outer[2] - outer[0]) * (outer[3] - outer[1])
    return 1 - _shared_area(truth, inner) / (truth_area + outer_area - _shared_area(truth, outer))


@compiled
def _scan(
    total: Table, positive: Table, truth: Truth, boxes: BoxSet, best_box: Box, best: float
) -> tuple[Box, float]:
    """Improve on the best box with those of a set, one horizontal strip at a time."""
    left, last_left, top, last_top, first_right, right, first_bottom, bottom = boxes
    for y1 in range(top, last_top + 1):
        for y2 in range(max(first_bottom, y1 + 1), bottom + 1):
            outer, inner = (left, y1, right, y2), (last_left, y1, first_right, y2)
            most_loss = _loss_bound(truth, outer, inner)
            if _sum_bound(total, positive, outer, inner) + most_loss <= best:
                continue
            lowest = np.inf
            for x in range(left, min(last_left + 1, first_right)):
                lowest = min(lowest, _strip_sum(total, y1, y2, x))
            for x2 in range(first_right, right + 1):
                # Kadane: the best box that ends here starts where the running sum was lowest.
                running = _strip_sum(total, y1, y2, x2)
                if running - lowest + most_loss > best:
                    for x1 in range(left, min(last_left + 1, x2)):
                        box = (x1, y1, x2, y2)
                        score = _box_sum(total, box) + _loss_bound(truth, box, box)
                        if score > best:
                            best_box, best = box, score
                if x2 <= last_left:
                    lowest = min(lowest, running)
    return best_box, best
