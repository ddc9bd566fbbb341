"""Branch and bound beside exhaustive search on an integral image, in CPU time on one thread.

python benchmarks/subwindow.py
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numba
import numpy as np
from numpy.typing import NDArray

from boxseek.methods.structured.subwindow import best_subwindow

Map = NDArray[np.float64]
Box = tuple[int, int, int, int]


@numba.njit
def exhaustive(weights: Map, truth: Box | None) -> float:
    height, width = weights.shape
    integral = np.zeros((height + 1, width + 1))
    for y in range(height):
        integral[y + 1, 1:] = integral[y, 1:] + weights[y].cumsum()
    best = -np.inf
    for y1 in range(height):
        for y2 in range(y1 + 1, height + 1):
            strip = integral[y2] - integral[y1]
            for x1 in range(width):
                for x2 in range(x1 + 1, width + 1):
                    score = strip[x2] - strip[x1]
                    if truth is not None:
                        left, top, right, bottom = truth
                        shared = max(min(x2, right) - max(x1, left), 0)
                        shared *= max(min(y2, bottom) - max(y1, top), 0)
                        both = (x2 - x1) * (y2 - y1) + (right - left) * (bottom - top)
                        score += 1 - shared / (both - shared)
                    best = max(best, score)
    return best


def maps() -> Iterator[tuple[str, Map, Box]]:
    rng = np.random.default_rng(0)
    for kind, side in [("blob", 32), ("noise", 64), ("blob", 256)]:
        weights = rng.normal(size=(side, side))
        low, high = side // 4, 3 * side // 4
        if kind == "blob":
            weights -= 1
            weights[low:high, low:high] += 2
        yield f"{side} × {side} {kind}", weights / side, (low, low, high, high)


def timed(call: Callable[[], object]) -> float:
    """Milliseconds a call, over at least a fifth of a second."""
    calls, start = 0, time.process_time()
    while (spent := time.process_time() - start) < 0.2:
        call()
        calls += 1
    return 1000 * spent / calls


def main() -> None:
    print(f"{'map':16}{'objective':11}{'exhaustive ms':>14}{'search ms':>11}{'speed-up':>10}")
    for name, weights, box in maps():
        for objective, truth in [("plain", None), ("with loss", box)]:
            np.testing.assert_allclose(
                best_subwindow(weights, truth)[1], exhaustive(weights, truth)
            )
            slow = timed(partial(exhaustive, weights, truth))
            fast = timed(partial(best_subwindow, weights, truth))
            print(f"{name:16}{objective:11}{slow:14.2f}{fast:11.3f}{slow / fast:10.0f}")


if __name__ == "__main__":
    main()
