"""From pictures to tokens: the backbone's features in int8, as they are cached."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from boxseek.common.windows import Grid, Size, Window
from boxseek.config.schema import BackboneSettings
from boxseek.vision.backbones.loading import load_dinov2


class Tokens(NamedTuple):
    """The summary of each picture, and then its cells row by row."""

    values: Tensor  # [B, 1 + grid.cells, layers, channels] int8
    grid: Grid


def grid_for(picture: Size, settings: BackboneSettings, stride: int) -> Grid:
    return Grid(settings.size // stride, settings.size // stride)


class Tokeniser:
    """`prepare` each picture, on any thread; then call it on a batch of one shape."""

    def __init__(
        self,
        checkpoint: bytes,
        settings: BackboneSettings,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self._backbone = load_dinov2(checkpoint, settings, dtype).to(device)
        self._settings, self._device = settings, device

    def prepare(self, picture: Image.Image, window: Window) -> NDArray[np.uint8]:
        stride = self._backbone.stride
        grid = grid_for(window.picture, self._settings, stride)
        return window.resample(picture, (grid.width * stride, grid.height * stride))

    @torch.inference_mode()
    def __call__(self, pixels: Sequence[NDArray[np.uint8]]) -> Tokens:
        batch = torch.from_numpy(np.stack(pixels)).to(self._device, non_blocking=True)
        summary, cells = self._backbone(batch)
        tokens = torch.cat([summary[:, None], cells.flatten(1, 2)], dim=1).float()
        # Each token fills the int8 range. Its scale is dropped, since the neck normalises it.
        tokens.mul_(127 / tokens.abs().amax(dim=-1, keepdim=True)).round_()
        return Tokens(tokens.to(torch.int8), Grid(*cells.shape[1:3]))
