"""DINOv2's linear layers in int8, as one fixed function of its checkpoint.

The range of every layer's input is in a table that ships in `ranges/`, named for the checkpoint's
digest. So nothing depends on the user's pictures, or on the machine that builds the graph.
"""

import copy
from collections.abc import Iterable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseek.vision.backbones.dinov2 import DinoV2, Linear, State

FLOAT_BLOCKS = 1  # in int8, the first block loses the positions in flat areas such as paper or sky
GELU_MINIMUM = -0.17
HEADROOM = 1.1  # over the measured ranges: it costs nothing, and clipping is ruinous
SMOOTHING = 0.65  # SmoothQuant's alpha: how much of the channels' unevenness the weights take on


class Int8Linear(nn.Module):
    """Inputs of uint8, with a step and an offset for each channel, times weights of int8."""

    def __init__(self, layer: Linear, high: Tensor, low: Tensor | None) -> None:
        """`low` and `high` bound each input channel. With no `low`, the input is GELU's."""
        super().__init__()
        # In doubles, so that no machine's last bit decides how a weight is rounded.
        weight, high = layer.weight.double(), high.double()
        least = torch.full_like(high, GELU_MINIMUM) if low is None else low.double()
        span = (high - least).clamp(min=1e-3) * HEADROOM
        step = span**SMOOTHING / weight.square().mean(dim=0).sqrt() ** (1 - SMOOTHING)
        step *= (span / step).max() / 255
        if low is None:  # most of GELU's outputs are near zero, so zero is held exactly
            centre, zero = torch.zeros_like(high), (-least / step).ceil()
        else:
            centre, zero = (least + high) / 2, torch.full_like(high, 128)

        # Without VNNI, x86 adds the products of neighbouring channels in 16 bits, and saturates.
        # That can't happen while each pair of weights sums to 128 at most: 255 * 128 < 2 ** 15.
        scaled = weight * step
        pairs = scaled[:, 0::2] + scaled[:, 1::2]
        unit = torch.maximum(scaled.abs().amax(dim=1), pairs.abs().amax(dim=1)) / 127
        codes = (scaled / unit[:, None]).round()

        self.gain = nn.Buffer((1 / step).float())
        self.offset = nn.Buffer((zero - centre / step).float())
        self.codes = nn.Buffer(codes.to(torch.int8)[:, :, None, None])
        self.unit = nn.Buffer(unit.float()[:, None, None, None])
        self.bias = nn.Buffer((layer.bias + weight @ centre - unit * (codes @ zero)).float())

    def forward(self, x: Tensor) -> Tensor:
        x = torch.fake_quantize_per_tensor_affine(x * self.gain + self.offset, 1.0, 0, 0, 255)
        # On AVX2, OpenVINO's int8 convolution is twice as fast as its int8 matrix product.
        y = F.conv2d(x[:, None].permute(0, 3, 1, 2), self.codes.float() * self.unit, self.bias)
        return y.permute(0, 2, 3, 1)[:, 0]


def quantised(backbone: DinoV2, ranges: State) -> DinoV2:
    """A copy of an fp32 backbone, that a runtime can turn into real int8."""
    backbone = copy.deepcopy(backbone)
    for name, layer in list(_layers(backbone)):
        int8 = Int8Linear(layer, ranges[f"{name}.high"], ranges.get(f"{name}.low"))
        backbone.transformer.set_submodule(name, int8)
    return backbone


@torch.inference_mode()
def measure_ranges(backbone: DinoV2, batches: Iterable[Tensor]) -> State:
    """The table for `quantised`, from batches of pixels."""
    backbone, ranges = copy.deepcopy(backbone), State()

    def record(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        low, high = inputs[0].flatten(0, 1).aminmax(dim=0)
        ranges[f"{name}.high"] = high.maximum(ranges.get(f"{name}.high", high))
        if not name.endswith("fc2"):  # GELU's minimum is known
            ranges[f"{name}.low"] = low.minimum(ranges.get(f"{name}.low", low))

    for name, layer in _layers(backbone):
        layer.register_forward_pre_hook(partial(record, name))
    for pixels in batches:
        backbone(pixels)
    return {name: values.half() for name, values in ranges.items()}


def _layers(backbone: DinoV2) -> Iterator[tuple[str, Linear]]:
    for name, module in backbone.transformer.named_modules():
        if isinstance(module, Linear) and int(name.split(".")[1]) >= FLOAT_BLOCKS:
            yield name, module
