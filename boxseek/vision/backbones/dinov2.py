"""A DINOv2 vision transformer with registers, built straight from timm's checkpoint.

Importing timm takes longer than ten predictions, and its attention is twice as slow on a CPU, so
the network is written out here. A test holds it equal to timm's.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseek.common.windows import Grid
from boxseek.vision.backbones.base import PIXEL_MEAN, PIXEL_STD, Backbone, Features

HEAD_WIDTH = 64
State = dict[str, Tensor]


class DinoV2(Backbone):
    """Every constant factor is folded into a neighbouring matrix."""

    mean: Tensor
    positions: Tensor
    patch_bias: Tensor

    def __init__(self, state: State, layers: Sequence[int], dtype: torch.dtype) -> None:
        """`layers` are the blocks whose tokens are returned, counted from 1."""
        super().__init__()
        patches = state["patch_embed.proj.weight"] / torch.tensor(PIXEL_STD)[:, None, None]
        self.channels, self.stride, self.layers = patches.shape[0], patches.shape[-1], layers
        self.register_buffer("mean", torch.tensor(PIXEL_MEAN))
        self.patches = nn.Parameter(patches.permute(0, 2, 3, 1).flatten(1))
        self.prefix = nn.Parameter(torch.cat([state["cls_token"], state["reg_token"]], dim=1))
        self.blocks = nn.ModuleList(_Block(state, f"blocks.{i}") for i in range(max(layers)))
        self.norm = _Norm(state, "norm")
        self.to(dtype).requires_grad_(False)
        # These stay in fp32 until they have been resized. The checkpoint lists a square's cells.
        side = math.isqrt(state["pos_embed"].shape[1])
        self.register_buffer("positions", state["pos_embed"].mT.unflatten(2, (side, side)))
        self.register_buffer("patch_bias", state["patch_embed.proj.bias"])
        self._resized: dict[Grid, Tensor] = {}

    def forward(self, pixels: Tensor) -> Features:
        batch, height, width, _ = pixels.shape
        grid = Grid(height // self.stride, width // self.stride)
        x = pixels.to(self.mean.dtype) - self.mean
        x = x.reshape(batch, grid.height, self.stride, grid.width, -1).transpose(2, 3)
        x = F.linear(x.reshape(batch, grid.cells, -1), self.patches) + self._positions(grid)
        x, kept = torch.cat([self.prefix.expand(batch, -1, -1), x], dim=1), []
        for number, block in enumerate(self.blocks, start=1):
            x = block(x)
            if number in self.layers:
                kept.append(self.norm(x))
        tokens = torch.stack(kept, dim=2)
        return Features(tokens[:, 0], tokens[:, self.prefix.shape[1] :].unflatten(1, grid))

    def _positions(self, grid: Grid) -> Tensor:
        resized: Tensor | None = self._resized.get(grid)
        if resized is None:
            resized = F.interpolate(self.positions, grid, mode="bicubic", antialias=True)
            resized = (resized.flatten(2).mT + self.patch_bias).to(self.mean.dtype).contiguous()
            if not torch.compiler.is_exporting():
                self._resized[grid] = resized
        return resized


class _Block(nn.Module):
    def __init__(self, state: State, name: str) -> None:
        super().__init__()
        ones = torch.ones_like(state[f"{name}.ls1.gamma"])
        self.norm1, self.norm2 = _Norm(state, f"{name}.norm1"), _Norm(state, f"{name}.norm2")
        queries = torch.cat([ones * HEAD_WIDTH**-0.5, ones, ones])
        self.qkv = _Linear(state, f"{name}.attn.qkv", queries)
        self.proj = _Linear(state, f"{name}.attn.proj", state[f"{name}.ls1.gamma"])
        self.fc1 = _Linear(state, f"{name}.mlp.fc1", torch.ones(1))
        self.fc2 = _Linear(state, f"{name}.mlp.fc2", state[f"{name}.ls2.gamma"])

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.proj(_attend(self.qkv(self.norm1(x))))
        mixed: Tensor = self.fc2(F.gelu(self.fc1(self.norm2(x))))
        return x + mixed


class _Linear(nn.Module):
    def __init__(self, state: State, name: str, output_scale: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(state[f"{name}.weight"] * output_scale[:, None])
        self.bias = nn.Parameter(state[f"{name}.bias"] * output_scale)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class _Norm(nn.Module):
    def __init__(self, state: State, name: str) -> None:
        super().__init__()
        self.weight, self.bias = (nn.Parameter(state[f"{name}.{p}"]) for p in ("weight", "bias"))

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.weight.shape, self.weight, self.bias, eps=1e-6)


def _attend(qkv: Tensor) -> Tensor:
    """Self-attention with queries already scaled. [B, N, 3 * width] -> [B, N, width]."""
    q, k, v = qkv.unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
    if qkv.is_cuda or torch.compiler.is_exporting():
        return F.scaled_dot_product_attention(q, k, v, scale=1.0).transpose(1, 2).flatten(2)
    # One head at a time, so that its scores stay in the processor's cache.
    return torch.stack(
        [
            torch.cat([(q @ k.T).softmax(dim=-1) @ v for q, k, v in zip(*image, strict=True)], 1)
            for image in zip(q, k, v, strict=True)
        ]
    )
