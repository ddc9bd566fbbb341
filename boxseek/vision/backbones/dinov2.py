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
from boxseek.vision.grids import to_patches

HEAD_WIDTH = 64
State = dict[str, Tensor]


class DinoV2(Backbone):
    """Cuts a picture into patches, and gives them their positions."""

    def __init__(self, state: State, layers: Sequence[int], dtype: torch.dtype) -> None:
        """`layers` are the blocks whose tokens are returned, counted from 1."""
        super().__init__()
        self.channels, *_, self.stride = state["patch_embed.proj.weight"].shape
        self.transformer = Transformer(state, layers).to(dtype).requires_grad_(False)
        side = math.isqrt(state["pos_embed"].shape[1])  # the checkpoint lists a square's cells
        self.table = nn.Buffer(state["pos_embed"].mT.unflatten(2, (side, side)))
        self._resized: dict[Grid, Tensor] = {}

    def forward(self, pixels: Tensor) -> Features:
        grid = Grid(pixels.shape[1] // self.stride, pixels.shape[2] // self.stride)
        tokens = self.transformer(to_patches(pixels, self.stride), self.positions(grid))
        return Features(tokens[:, 0], tokens[:, 1:].unflatten(1, grid))

    def positions(self, grid: Grid) -> Tensor:
        """[1, cells, channels] in fp32."""
        resized: Tensor | None = self._resized.get(grid)
        if resized is None:
            resized = F.interpolate(self.table, grid, mode="bicubic", antialias=True)
            resized = resized.flatten(2).mT.contiguous()
            if not torch.compiler.is_exporting():
                self._resized[grid] = resized
        return resized


class Transformer(nn.Module):
    """Sees a list of patches, and knows of no grid. Constant factors are folded into matrices."""

    def __init__(self, state: State, layers: Sequence[int]) -> None:
        super().__init__()
        kernel = state["patch_embed.proj.weight"] / torch.tensor(PIXEL_STD)[:, None, None]
        self.mean = nn.Buffer(torch.tensor(PIXEL_MEAN).repeat(kernel.shape[-1] ** 2))
        self.kernel = nn.Parameter(kernel.permute(0, 2, 3, 1).flatten(1))
        self.bias = nn.Parameter(state["patch_embed.proj.bias"])
        self.prefix = nn.Parameter(torch.cat([state["cls_token"], state["reg_token"]], dim=1))
        self.blocks = nn.ModuleList(_Block(state, f"blocks.{i}") for i in range(max(layers)))
        self.norm, self.layers = _Norm(state, "norm"), layers

    def forward(self, patches: Tensor, positions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Returns [B, 1 + N, layers, channels], the class token first.

        mask: [1, N], added to the attention scores, so that padding can be hidden.
        """
        prefix, dtype = self.prefix.shape[1], self.mean.dtype
        x = F.linear(patches.to(dtype) - self.mean, self.kernel) + (positions + self.bias).to(dtype)
        x, kept = torch.cat([self.prefix.expand(x.shape[0], -1, -1), x], dim=1), []
        mask = None if mask is None else F.pad(mask, (prefix, 0))[:, None, None]
        for number, block in enumerate(self.blocks, start=1):
            x = block(x, mask)
            if number in self.layers:
                kept.append(self.norm(torch.cat([x[:, :1], x[:, prefix:]], dim=1)))
        return torch.stack(kept, dim=2)


class _Block(nn.Module):
    def __init__(self, state: State, name: str) -> None:
        super().__init__()
        ones = torch.ones_like(state[f"{name}.ls1.gamma"])
        self.norm1, self.norm2 = _Norm(state, f"{name}.norm1"), _Norm(state, f"{name}.norm2")
        self.heads = len(ones) // HEAD_WIDTH
        queries = torch.cat([ones * HEAD_WIDTH**-0.5, ones, ones])
        self.qkv = Linear(state, f"{name}.attn.qkv", queries)
        self.proj = Linear(state, f"{name}.attn.proj", state[f"{name}.ls1.gamma"])
        self.fc1 = Linear(state, f"{name}.mlp.fc1", torch.ones(1))
        self.fc2 = Linear(state, f"{name}.mlp.fc2", state[f"{name}.ls2.gamma"])

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        x = x + self.proj(_attend(self.qkv(self.norm1(x)), self.heads, mask))
        return torch.add(x, self.fc2(F.gelu(self.fc1(self.norm2(x)))))


class Linear(nn.Module):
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
        self.shape = self.weight.shape

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.shape, self.weight, self.bias, eps=1e-6)


def _attend(qkv: Tensor, heads: int, mask: Tensor | None) -> Tensor:
    """Self-attention with queries already scaled. [B, N, 3 * width] -> [B, N, width]."""
    q, k, v = qkv.unflatten(2, (3, heads, HEAD_WIDTH)).permute(2, 0, 3, 1, 4).unbind()
    if qkv.is_cuda or mask is not None or torch.compiler.is_exporting():
        return F.scaled_dot_product_attention(q, k, v, mask, scale=1.0).transpose(1, 2).flatten(2)
    # One head at a time, so that its scores stay in the processor's cache.
    return torch.stack(
        [
            torch.cat([(q @ k.T).softmax(dim=-1) @ v for q, k, v in zip(*image, strict=True)], 1)
            for image in zip(q, k, v, strict=True)
        ]
    )
