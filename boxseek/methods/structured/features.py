"""An image as a grid of cells, each with a feature vector.

The joint feature of an image and a box is the sum over the box's cells (equation 8 with a linear
kernel). Visual words and dense maps differ only in how they fill the matrix of cells.
"""

from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from boxseek.common.windows import Grid, Window
from boxseek.data.dataset import Sample

Cells: TypeAlias = NDArray[np.float32] | csr_array  # [cells, D], row by row
CellBoxes = NDArray[np.int64]  # [N, 4] zero-based, half-open cells


class FeatureMap(Protocol):
    @property
    def grid(self) -> Grid: ...

    def cells(self) -> Cells:
        """Scaled so that a box's sum has a norm near 1: one range of C then suits any grid."""

    def counts(self) -> Cells:
        """Non-negative features, whose sums are the histograms of the χ² kernel."""


@dataclass(frozen=True)
class DenseMap:
    """A network's output, and what brings each channel to a mean of 0 and a variance of 1."""

    values: NDArray[np.floating]  # [height, width, channels]
    mean: NDArray[np.float32] | float = 0.0
    deviation: NDArray[np.float32] | float = 1.0

    def __post_init__(self) -> None:
        if self.values.ndim != 3:
            raise ValueError(f"expected [height, width, channels], not shape {self.values.shape}")

    @property
    def grid(self) -> Grid:
        return Grid(*self.values.shape[:2])

    def cells(self) -> Cells:
        # The last channel is constant, so that its weight is a price on the box's area.
        cells = np.ones((self.grid.cells, self.values.shape[2] + 1), np.float32)
        cells[:, :-1] = self._standard()
        cells *= 1 / self.grid.cells
        return cells

    def counts(self) -> Cells:
        values = self._standard()
        return np.maximum(np.concatenate([values, -values], axis=1), 0)

    def _standard(self) -> NDArray[np.float32]:
        values = self.values.reshape(self.grid.cells, -1).astype(np.float32)
        return np.asarray((values - self.mean) / self.deviation, np.float32)


class WordMap:
    """Visual words. points: [P, 3] of (column, row, word), as `assign_words` gives."""

    def __init__(self, points: NDArray[np.integer], grid: int, words: int) -> None:
        self.grid = Grid(grid, grid)
        column, row, word = points.astype(np.int32).T
        share = np.full(len(points), words**0.5 / max(len(points), 1), np.float32)
        self._cells = csr_array((share, (row * grid + column, word)), shape=(grid**2, words))

    def cells(self) -> Cells:
        return self._cells

    def counts(self) -> Cells:
        return self._cells


@dataclass(frozen=True)
class LabelledImage:
    """A training image. `index` tells it from every other, whichever shard it is in."""

    index: int
    features: FeatureMap
    xyxy: NDArray[np.float32]  # [N, 4] in cells, not rounded
    class_id: NDArray[np.int64]  # [N]
    difficult: NDArray[np.bool_]  # [N]

    @classmethod
    def from_sample(cls, index: int, features: FeatureMap, sample: Sample) -> "LabelledImage":
        xyxy = Window.whole((sample.width, sample.height)).to_fractions(sample.xyxy)
        return cls(index, features, xyxy * features.grid.corner, sample.class_id, sample.difficult)

    def objects(self, class_id: int) -> NDArray[np.intp]:
        """The rows of the class's objects that are trained on."""
        return np.flatnonzero((self.class_id == class_id) & ~self.difficult)


def snap(xyxy: NDArray[np.floating], grid: Grid) -> CellBoxes:
    """Round boxes to whole cells. One that would vanish keeps the cell at its centre."""
    centre = ((xyxy[:, :2] + xyxy[:, 2:]) // 2).clip(0, grid.corner[:2] - 1)
    edges = xyxy.round().clip(0, grid.corner)
    corners = np.minimum(edges[:, :2], centre), np.maximum(edges[:, 2:], centre + 1)
    return np.concatenate(corners, axis=1).astype(np.int64)


def box_masks(boxes: CellBoxes, grid: Grid) -> NDArray[np.float32]:
    """[N, 4] -> [N, cells], 1 inside the box. `masks @ cells` is each box's feature."""
    masks = np.zeros((len(boxes), *grid), np.float32)
    for mask, (x1, y1, x2, y2) in zip(masks, boxes.clip(min=0).tolist(), strict=True):
        mask[y1:y2, x1:x2] = 1
    return masks.reshape(len(boxes), grid.cells)


def weight_maps(features: FeatureMap, weights: NDArray[Any]) -> NDArray[np.float32]:
    """What each cell adds to a box's score (the paper's figure 3): [K, D] -> [K, *grid]."""
    scores: NDArray[np.float32] = features.cells() @ weights.T.astype(np.float32)
    return scores.T.reshape(len(weights), *features.grid)
