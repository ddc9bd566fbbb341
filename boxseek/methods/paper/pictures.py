"""What the crop observer reads: each picture, squashed to a square."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from boxseek.common.windows import Window
from boxseek.vision.maps import Rows, read_only_tensor


@dataclass(frozen=True)
class Pictures:
    """Implements `Images`."""

    pixels: NDArray[np.uint8]  # [images, side, side, 3]

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(np.asarray(self.pixels[rows]))

    def to(self, device: torch.device) -> Tensor:
        return read_only_tensor(self.pixels, device)


@dataclass(frozen=True)
class Squasher:
    """Implements `Perception`."""

    side: int
    device: torch.device

    def prepare(self, picture: Image.Image, window: Window) -> NDArray[np.uint8]:
        return window.resample(picture, (self.side, self.side))

    def __call__(self, pixels: Sequence[NDArray[np.uint8]]) -> Tensor:
        return Pictures(np.stack(pixels)).to(self.device)
