"""What every backbone is."""

from typing import NamedTuple

from torch import Tensor, nn

PIXEL_MEAN = (123.675, 116.28, 103.53)  # ImageNet's, from 0 to 255
PIXEL_STD = (58.395, 57.12, 57.375)


class Features(NamedTuple):
    summary: Tensor  # [B, layers, channels], of the whole picture
    cells: Tensor  # [B, height, width, layers, channels]


class Backbone(nn.Module):
    """Built frozen. It can be trained after `requires_grad_()`, and `torch.export` takes it."""

    stride: int  # pixels along each side of a cell
    channels: int

    def forward(self, pixels: Tensor) -> Features:
        """pixels: [B, H, W, 3] RGB from 0 to 255, where H and W are multiples of `stride`."""
        raise NotImplementedError
