"""One feature map for each image, each with its own height and width."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseek.compute.batching import batches_by_shape

Rows = slice | NDArray[np.int64]


@dataclass(frozen=True)
class FeatureMaps:
    """In NumPy, because Ray shares its arrays between processes with no copy."""

    cells: NDArray[np.float16]  # [all cells, channels], image after image and row by row
    grids: NDArray[np.int64]  # [images, 2] of (height, width)

    @classmethod
    def of(cls, maps: Sequence[NDArray[np.float16]]) -> Self:
        """maps: each [height, width, channels]."""
        cells = np.concatenate([one.reshape(-1, one.shape[-1]) for one in maps])
        return cls(cells, np.array([one.shape[:2] for one in maps]))

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        return np.append(0, self.grids.prod(axis=1).cumsum())

    def __len__(self) -> int:
        return len(self.grids)

    def __getitem__(self, rows: Rows) -> Self:
        """A run of neighbouring images is a view, and any other choice a copy."""
        if isinstance(rows, slice) and rows.step is None:
            first, last, _ = rows.indices(len(self))
            cells = np.asarray(self.cells[self._starts[first] : self._starts[last]])
            return type(self)(cells, self.grids[rows])
        return self.of([self.map(image) for image in np.arange(len(self))[rows]])

    def map(self, image: int) -> NDArray[np.float16]:
        """[height, width, channels]."""
        cells = self.cells[self._starts[image] : self._starts[image + 1]]
        return cells.reshape(*self.grids[image], -1)

    def to(self, device: torch.device) -> "MapTensors":
        return MapTensors.of(read_only_tensor(self.cells, device), self.grids.tolist())


@dataclass(frozen=True)
class MapTensors:
    """`FeatureMaps` on a device."""

    cells: Tensor
    grids: Tensor  # [images, 2] int32
    starts: Tensor  # [images] int32: the row of each image's first cell

    @classmethod
    def of(cls, cells: Tensor, grids: Sequence[Sequence[int]]) -> Self:
        shapes = torch.tensor(grids, dtype=torch.int32, device=cells.device)
        counts = shapes.prod(dim=1)
        return cls(cells, shapes, (counts.cumsum(0) - counts).int())

    def __len__(self) -> int:
        return len(self.grids)

    def batches(self, limit: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Images of one shape: their indices [B], and their maps [B, height, width, channels]."""
        shapes = [tuple(grid) for grid in self.grids.tolist()]
        for rows in batches_by_shape(shapes, limit):
            height, width = shapes[rows[0]]
            images = torch.tensor(rows, device=self.cells.device)
            cells = self.starts[images, None] + torch.arange(height * width, device=images.device)
            yield images, self.cells[cells].unflatten(1, (height, width))


def read_only_tensor(array: NDArray[Any], device: torch.device) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # torch warns that it must not be written to
        return torch.from_numpy(array).to(device)
