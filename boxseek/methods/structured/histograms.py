"""What the reranker sees of a box. The paper's two views are `image` and `box`."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from boxseek.common.windows import Grid
from boxseek.methods.structured.chi_squared import Histograms
from boxseek.methods.structured.features import CellBoxes, Cells, box_masks

# The lines of a lattice over a box and its margin, in units of the box's side.
LATTICE = np.array([-0.25, 0, 0.2, 0.5, 0.8, 1, 1.25], np.float32)


def describe_boxes(
    views: Iterable[str], counts: Cells, weight_map: NDArray[np.float32], boxes: CellBoxes
) -> dict[str, Histograms]:
    """For each view, [N, bins] with rows that sum to 1 or 0. `image` has one row for all boxes.

    `weight_map` is scaled so that an object's peak is near 1.
    """
    grid = Grid(*weight_map.shape)
    sides = boxes[:, 2:] - boxes[:, :2]
    inside = box_masks(boxes, grid)
    described: dict[str, Histograms] = {}
    for view in views:
        match view:
            case "image":
                bins = np.ones((1, grid.cells), np.float32) @ counts
            case "box":
                bins = inside @ counts
            case "surround":
                margin = np.maximum((sides + 2) // 4, 1)
                bins = (box_masks(boxes + np.c_[-margin, margin], grid) - inside) @ counts
            case "layout":
                bins = _with_complement(_lattice_means((1 + np.tanh(2 * weight_map)) / 2, boxes))
            case "size":
                bins = _with_complement(sides / grid[::-1])
            case _:
                raise ValueError(f"{view!r} is not one of image, box, surround, layout and size")
        described[view] = (bins / bins.sum(axis=1, keepdims=True).clip(1e-12)).astype(np.float32)
    return described


def _with_complement(shares: NDArray[np.floating]) -> NDArray[np.floating]:
    """Makes a histogram of numbers from 0 to 1."""
    return np.concatenate([shares, 1 - shares], axis=1).clip(min=0)


def _lattice_means(values: NDArray[np.floating], boxes: CellBoxes) -> NDArray[np.floating]:
    """The mean of `values`, taken as zero beyond the image, in each part of each box's lattice."""
    corners = boxes.astype(np.float32)[..., None]
    lines = corners[:, :2] + LATTICE * (corners[:, 2:] - corners[:, :2])  # [N, 2, 7]
    passed = (lines[..., None] - np.arange(max(values.shape), dtype=np.float32)).clip(0, 1)
    cover = np.diff(passed, axis=2) / np.diff(lines)[..., None]  # [N, 2, 6, the longer side]
    means: NDArray[np.floating] = (
        cover[:, 1, :, : values.shape[0]] @ values @ cover[:, 0, :, : values.shape[1]].mT
    )
    return means.reshape(len(boxes), -1)
