"""Trained networks that make feature maps: the neck alone, and the backbone with it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseek.compute.devices import mixed_precision
from boxseek.compute.target import Target
from boxseek.config.schema import NeckSettings
from boxseek.runs.model import StoredModel
from boxseek.vision.backbones.weights import checkpoint_of
from boxseek.vision.maps import MapTensors
from boxseek.vision.neck import Neck
from boxseek.vision.tokens import Tokeniser, Tokens


def frozen_neck(weights: dict[str, Tensor], settings: NeckSettings) -> Neck:
    width, classes = weights["stem.weight"].shape[1], len(weights["heads.evidence.bias"])
    neck = Neck(width, classes, settings).requires_grad_(False)
    neck.load_state_dict(weights)
    return neck


class FrozenNeck:
    def __init__(self, weights: dict[str, Tensor], settings: NeckSettings, target: Target) -> None:
        self._neck = frozen_neck(weights, settings).to(target.device)
        self._device, self._dtype = target.device, target.dtype

    @torch.inference_mode()
    def __call__(self, tokens: Tokens) -> Tensor:
        """Returns [B, height, width, channels] float16."""
        values = tokens.values.to(self._device).to(self._dtype)
        with mixed_precision(self._device, self._dtype):
            return self._neck.forward(values, tokens.grid).half().contiguous()


class Mapper:
    """A stored model's backbone and neck."""

    def __init__(self, model: StoredModel, target: Target, backbone: str | Path | None) -> None:
        card, checkpoint = model.card, partial(checkpoint_of, model.card, backbone)
        self._tokeniser = Tokeniser(checkpoint, card.backbone_sha256, card.config.backbone, target)
        self._neck = FrozenNeck(model.parts["neck"], card.config.neck, target)
        self.prepare = self._tokeniser.resizer

    def __call__(self, pixels: Sequence[NDArray[np.uint8]]) -> MapTensors:
        """The maps of prepared pictures of one shape."""
        tokens = self._tokeniser(pixels)
        return MapTensors.of(self._neck(tokens).flatten(0, 2), [tokens.grid] * len(pixels))
