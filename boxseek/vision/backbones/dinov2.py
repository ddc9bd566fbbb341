"""A frozen DINOv2 vision transformer, run straight from timm's checkpoint.

Importing timm takes longer than ten predictions, and its attention is twice as slow on a CPU, so
the forward pass is written out here. A test holds it equal to timm's.
"""

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor

from boxseek.common.errors import ModelError
from boxseek.config.schema import BackboneSettings

HEAD_WIDTH = 64
PIXEL_MEAN = (123.675, 116.28, 103.53)
PIXEL_STD = (58.395, 57.12, 57.375)


class Backbone:
    """Turns square pictures into one token per patch, from each of the chosen blocks."""

    def __init__(
        self,
        checkpoint: bytes,
        settings: BackboneSettings,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.size, self.layers = settings.size, settings.layers
        self.device, self.dtype = device, dtype
        try:
            self._prepare(load(checkpoint))
        except (SafetensorError, KeyError) as error:
            raise ModelError(
                f"{settings.name}: not a timm DINOv2 checkpoint with registers and "
                f"{max(self.layers)} blocks ({error}). Check backbone.name and backbone.layers."
            ) from error

    def _prepare(self, state: dict[str, Tensor]) -> None:
        """Fold every constant factor into a neighbouring matrix, and move to the device."""
        patches = state["patch_embed.proj.weight"]
        self.width, self.patch = patches.shape[0], patches.shape[-1]
        self.grid = self.size // self.patch
        trained = int(state["pos_embed"].shape[1] ** 0.5)
        positions = state["pos_embed"].mT.unflatten(2, (trained, trained))
        positions = F.interpolate(positions, self.grid, mode="bicubic", antialias=True)
        weights = {
            "patches": (patches / torch.tensor(PIXEL_STD)[:, None, None]).permute(0, 2, 3, 1),
            "mean": torch.tensor(PIXEL_MEAN),
            "positions": positions.flatten(2).mT + state["patch_embed.proj.bias"],
            "prefix": torch.cat([state["cls_token"], state["reg_token"]], dim=1),
            "norm.weight": state["norm.weight"],
            "norm.bias": state["norm.bias"],
        }
        for block in (f"blocks.{index}" for index in range(max(self.layers))):
            for part in ("weight", "bias"):
                for layer in ("norm1", "norm2", "attn.qkv", "mlp.fc1"):
                    weights[f"{block}.{layer}.{part}"] = state[f"{block}.{layer}.{part}"]
                weights[f"{block}.attn.qkv.{part}"][: self.width] *= HEAD_WIDTH**-0.5
                for layer, scale in (("attn.proj", "ls1"), ("mlp.fc2", "ls2")):
                    value, gamma = state[f"{block}.{layer}.{part}"], state[f"{block}.{scale}.gamma"]
                    weights[f"{block}.{layer}.{part}"] = value * gamma.view(
                        -1, *[1] * (value.ndim - 1)
                    )
        self._weights = {
            name: value.to(self.device, self.dtype).contiguous() for name, value in weights.items()
        }

    @torch.inference_mode()
    def __call__(self, pixels: Tensor) -> Tensor:
        """pixels: [B, size, size, 3] uint8. Returns [B, 1 + grid², layers, width] int8.

        The class token comes first. Each token is scaled to fill the int8 range, and the scale is
        dropped, because the neck normalises every token that it reads.
        """
        weights, batch = self._weights, len(pixels)
        x = pixels.to(self.device, non_blocking=True).to(self.dtype) - weights["mean"]
        x = x.view(batch, self.grid, self.patch, self.grid, self.patch * 3).transpose(2, 3)
        x = F.linear(x.reshape(batch, self.grid**2, -1), weights["patches"].flatten(1))
        x = torch.cat([weights["prefix"].expand(batch, -1, -1), x + weights["positions"]], dim=1)
        outputs = []
        for index in range(max(self.layers)):
            x = self._block(x, f"blocks.{index}")
            if index + 1 in self.layers:
                without_registers = torch.cat([x[:, :1], x[:, -(self.grid**2) :]], dim=1)
                outputs.append(self._norm(without_registers, "norm"))
        tokens = torch.stack(outputs, dim=2).float()
        return tokens.mul_(127 / tokens.abs().amax(dim=-1, keepdim=True)).round_().to(torch.int8)

    def _block(self, x: Tensor, block: str) -> Tensor:
        qkv = self._linear(self._norm(x, f"{block}.norm1"), f"{block}.attn.qkv")
        x += self._linear(_attend(qkv), f"{block}.attn.proj")
        hidden = F.gelu(self._linear(self._norm(x, f"{block}.norm2"), f"{block}.mlp.fc1"))
        return x.add_(self._linear(hidden, f"{block}.mlp.fc2"))

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return F.linear(x, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _norm(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return F.layer_norm(x, (self.width,), weight, bias, eps=1e-6)


def _attend(qkv: Tensor) -> Tensor:
    """Self-attention with queries already scaled. [B, N, 3 * width] -> [B, N, width]."""
    batch, length, _ = qkv.shape
    q, k, v = qkv.view(batch, length, 3, -1, HEAD_WIDTH).permute(2, 0, 3, 1, 4)
    if qkv.is_cuda:
        return F.scaled_dot_product_attention(q, k, v, scale=1.0).transpose(1, 2).flatten(2)
    # One head at a time, so that its scores stay in the processor's cache.
    return torch.stack(
        [
            torch.cat([(q @ k.T).softmax(dim=-1) @ v for q, k, v in zip(*image, strict=True)], 1)
            for image in zip(q, k, v, strict=True)
        ]
    )
