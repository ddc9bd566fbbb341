"""The size that a picture has when it meets the backbone."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxseek.common.boxes import Array
from boxseek.common.windows import Grid, Window
from boxseek.config.schema import BackboneSettings

# Aspects are rounded to a few, so that pictures can share a batch. The last is 4 to 1.
STEPS_PER_DOUBLING, MAX_STEPS = 5, 10


@dataclass(frozen=True)
class Resizer:
    """Keeps a picture's aspect, in at most as many cells as a square of `settings.size` has."""

    settings: BackboneSettings
    stride: int  # the backbone's

    def grid(self, picture: tuple[float, float]) -> Grid:
        steps = round(STEPS_PER_DOUBLING * math.log2(picture[0] / picture[1]))
        return self._grid(max(-MAX_STEPS, min(steps, MAX_STEPS)))

    def grids(self) -> list[Grid]:
        """Every grid that a picture can get."""
        return sorted({self._grid(steps) for steps in range(-MAX_STEPS, MAX_STEPS + 1)})

    def grid_of(self, pixels: NDArray[np.uint8]) -> Grid:
        return Grid(pixels.shape[0] // self.stride, pixels.shape[1] // self.stride)

    def __call__(self, picture: Image.Image, window: Window) -> NDArray[np.uint8]:
        grid = self.grid(window.size)
        return window.resample(picture, (grid.width * self.stride, grid.height * self.stride))

    def _grid(self, steps: int) -> Grid:
        side, aspect = self.settings.size // self.stride, 2 ** (abs(steps) / STEPS_PER_DOUBLING)
        short = max(2, int(side / math.sqrt(aspect))) if self.settings.keep_aspect else side
        return Grid(short, side**2 // short) if steps >= 0 else Grid(side**2 // short, short)


def to_patches(pixels: Array, side: int) -> Array:
    """[B, H, W, 3] -> [B, cells, 3 * side * side]."""
    batch, height, width, _ = pixels.shape
    rows = pixels.reshape(batch, height // side, side, width // side, -1).swapaxes(2, 3)
    return rows.reshape(batch, -1, 3 * side * side)
