"""A stored model's backbone and neck together: from pictures to maps."""

from pathlib import Path

import torch
from torch import Tensor

from boxseek.compute.devices import mixed_precision
from boxseek.runs.model import StoredModel
from boxseek.vision.backbones.dinov2 import Backbone
from boxseek.vision.backbones.weights import checkpoint_of
from boxseek.vision.neck import Neck


class Mapper:
    def __init__(
        self,
        model: StoredModel,
        device: torch.device,
        dtype: torch.dtype,
        backbone_folder: str | Path | None = None,
    ) -> None:
        config = model.card.config
        checkpoint = checkpoint_of(model.card, backbone_folder)
        self._backbone = Backbone(checkpoint, config.backbone, device, dtype)
        width = self._backbone.width * len(config.backbone.layers)
        self.neck = Neck(width, len(model.card.classes), config.neck).requires_grad_(False)
        self.neck.load_state_dict(model.parts["neck"])
        self.neck.to(device)
        self._device, self._dtype = device, dtype

    def from_pixels(self, pixels: Tensor) -> Tensor:
        """[B, size, size, 3] uint8 -> [B, grid, grid, channels] float16."""
        return self.from_tokens(self._backbone(pixels))

    @torch.inference_mode()
    def from_tokens(self, tokens: Tensor) -> Tensor:
        with mixed_precision(self._device, self._dtype):
            return self.neck.forward(tokens.to(self._device, self._dtype)).half().contiguous()
