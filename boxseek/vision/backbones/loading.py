"""Builds the backbone that the settings name, from its checkpoint."""

import torch
from safetensors import SafetensorError
from safetensors.torch import load

from boxseek.common.errors import ConfigError, ModelError
from boxseek.config.schema import BackboneSettings
from boxseek.vision.backbones.base import Backbone
from boxseek.vision.backbones.dinov2 import DinoV2


def load_dinov2(checkpoint: bytes, settings: BackboneSettings, dtype: torch.dtype) -> DinoV2:
    try:
        backbone = DinoV2(load(checkpoint), settings.layers, dtype)
    except (SafetensorError, KeyError) as error:
        raise ModelError(
            f"{settings.name}: not a timm DINOv2 checkpoint with registers and "
            f"{max(settings.layers)} blocks ({error}). Check backbone.name and backbone.layers."
        ) from error
    if settings.size % backbone.stride:
        raise ConfigError(
            f"backbone.size can't be {settings.size}: it should be a multiple of "
            f"{backbone.stride}, the backbone's patch size."
        )
    return backbone


def load_cnn(checkpoint: bytes, architecture: str, dtype: torch.dtype) -> Backbone:
    from boxseek.vision.backbones.cnn import TimmCnn  # importing timm takes a second

    try:
        return TimmCnn(load(checkpoint), architecture, dtype)
    except (SafetensorError, RuntimeError, KeyError) as error:
        raise ModelError(
            f"The backbone's weights are not those of a timm {architecture} ({str(error)[:200]}). "
            "Check backbone.name and agent.crop_network."
        ) from error
