"""From pictures to tokens: the backbone's features in int8, as they are cached."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseek.common.windows import Grid
from boxseek.compute.target import Target
from boxseek.config.schema import BackboneSettings
from boxseek.vision.backbones.loading import load_dinov2
from boxseek.vision.grids import Resizer
from boxseek.vision.int8_tokens import Int8Tokeniser, runs_in_int8


class Tokens(NamedTuple):
    """The summary of each picture, and then its cells row by row."""

    values: Tensor  # [B, 1 + grid.cells, layers, channels] int8
    grid: Grid


def to_int8(tokens: Tensor) -> Tensor:
    """Each token fills the range. Its scale is dropped, since the neck normalises it."""
    scaled = tokens * (127 / tokens.abs().amax(dim=-1, keepdim=True))
    return scaled.round().clamp(-127, 127).to(torch.int8)  # in bf16, the largest can round to 128


class Tokeniser:
    """Pass each picture through `resizer`, on any thread; then call it on a batch of one shape."""

    def __init__(
        self,
        checkpoint: Callable[[], bytes],
        backbone_sha256: str,
        settings: BackboneSettings,
        target: Target,
    ) -> None:
        self._device, self._int8 = target.device, None
        if runs_in_int8(settings, backbone_sha256, target):
            self._int8 = Int8Tokeniser(checkpoint, backbone_sha256, settings)
            self.resizer = self._int8.resizer
        else:
            self._backbone = load_dinov2(checkpoint(), settings, target.dtype).to(target.device)
            self.resizer = Resizer(settings, self._backbone.stride)

    @torch.inference_mode()
    def __call__(self, pixels: Sequence[NDArray[np.uint8]]) -> Tokens:
        grid = self.resizer.grid_of(pixels[0])
        if self._int8:
            return Tokens(torch.from_numpy(np.stack([self._int8(one) for one in pixels])), grid)
        batch = torch.from_numpy(np.stack(pixels)).to(self._device, non_blocking=True)
        summary, cells = self._backbone(batch)
        return Tokens(to_int8(torch.cat([summary[:, None], cells.flatten(1, 2)], 1).float()), grid)
