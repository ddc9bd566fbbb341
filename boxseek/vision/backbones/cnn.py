"""Any of timm's convolutional networks."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

from boxseek.vision.backbones.base import PIXEL_MEAN, PIXEL_STD, Backbone, Features


class TimmCnn(Backbone):
    """The cells are the last stage's, and the summary is what its classifier would read."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, state: dict[str, Tensor], architecture: str, dtype: torch.dtype) -> None:
        super().__init__()
        cnn: Any = timm.create_model(architecture, num_classes=0)
        cnn.load_state_dict({key: state[key] for key in cnn.state_dict()})
        self.stride, self.channels = cnn.feature_info[-1]["reduction"], cnn.head_hidden_size
        network: Any = _BothOutputs(cnn).eval()
        if isinstance(cnn, timm.models.ResNet):  # not every timm model can be traced
            network = fuse(network)  # folds batch norm into the convolutions
        self.network = network.to(dtype, memory_format=torch.channels_last).requires_grad_(False)
        self.register_buffer("mean", torch.tensor(PIXEL_MEAN))
        self.register_buffer("deviation", torch.tensor(PIXEL_STD))
        self._dtype = dtype

    def forward(self, pixels: Tensor) -> Features:
        x = ((pixels - self.mean) / self.deviation).permute(0, 3, 1, 2)
        summary, cells = self.network(x.to(self._dtype, memory_format=torch.channels_last))
        return Features(summary[:, None], cells.permute(0, 2, 3, 1)[:, :, :, None])


class _BothOutputs(nn.Module):
    def __init__(self, cnn: Any) -> None:
        super().__init__()
        self.cnn = cnn

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        cells = self.cnn.forward_features(x)
        return self.cnn.forward_head(cells), cells
