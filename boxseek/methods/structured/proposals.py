"""Several boxes from one weight map: take the best, blank its cells, and search again."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from boxseek.methods.structured.features import CellBoxes
from boxseek.methods.structured.subwindow import Box, best_subwindow

NARROWEST_SLICE = 2  # cells


@dataclass(frozen=True)
class Search:
    """How many boxes to look for. The defaults are the paper's three an image.

    A sum joins neighbours of one class into one box. Two things part them again: searching a
    lowered map, and searching upright slices of each box found. The reranker then chooses.
    """

    boxes: int = 3  # at most, at each level
    levels: tuple[float, ...] = (0.0,)  # by how much to lower the map, as shares of its peak
    slices: int = 1  # cut each box into 2, 3, ... up to this many
    faintest: float = 0.0  # stop once no weight is above this share of the map's peak


def propose(
    weight_map: NDArray[np.floating], search: Search
) -> tuple[CellBoxes, NDArray[np.float32]]:
    """Distinct boxes [N, 4] of a map, the best first, and their scores [N] (equation 1).

    A box is scored without the cells that earlier boxes of its level took.
    """
    floor = search.faintest * max(float(weight_map.max()), 0.0)
    # Just below zero, so that a later box gains nothing by spreading over blanked cells.
    blank = -1e-9 * float(np.abs(weight_map).max())
    found: dict[Box, float] = {}
    for level in search.levels:
        left = weight_map.astype(np.float64)
        for rank in range(search.boxes):
            if rank > 0 and left.max() <= floor:
                break
            best = _best_within(left, (0, 0, left.shape[1], len(left)), level)
            parts = [_best_within(left, part, level) for part in _slices(best, search.slices)]
            for box in (best, *parts):
                if box not in found:
                    found[box] = _cells(left, box).sum()
            _cells(left, best)[:] = blank
    boxes, scores = np.array(list(found), np.int64), np.array(list(found.values()), np.float32)
    order = np.argsort(-scores, kind="stable")
    return boxes[order], scores[order]


def _cells(values: NDArray[np.float64], box: Box) -> NDArray[np.float64]:
    return values[box[1] : box[3], box[0] : box[2]]


def _best_within(values: NDArray[np.float64], window: Box, level: float) -> Box:
    inside = _cells(values, window)
    x1, y1, x2, y2 = best_subwindow(inside - level * max(inside.max(), 0))[0].tolist()
    return window[0] + x1, window[1] + y1, window[0] + x2, window[1] + y2


def _slices(box: Box, most: int) -> Iterator[Box]:
    x1, y1, x2, y2 = box
    for count in range(2, min(most, (x2 - x1) // NARROWEST_SLICE) + 1):
        cuts = [x1 + round((x2 - x1) * part / count) for part in range(count + 1)]
        yield from ((start, y1, end, y2) for start, end in pairwise(cuts))
