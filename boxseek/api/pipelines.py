"""Builds the right method's pipeline for a stored model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import torch
from PIL import Image

from boxseek.common.detections import Detections
from boxseek.methods.agent.detection import AgentPipeline
from boxseek.runs.model import StoredModel
from boxseek.vision.mapper import Mapper


class Pipeline(Protocol):
    """`prepare` each picture, on any thread; then `detect` in a batch of them."""

    size: int  # a picture may come shrunk, so long as each side has this many pixels

    def prepare(self, picture: Image.Image) -> Any: ...

    def detect(
        self, inputs: Sequence[Any], sizes: Sequence[tuple[int, int]], confidence: float
    ) -> list[Detections]: ...


def build_pipeline(
    model: StoredModel, device: torch.device, dtype: torch.dtype, backbone: str | Path | None
) -> Pipeline:
    config = model.card.config
    if config.method == "agent":
        return AgentPipeline(model, device, dtype, backbone)
    # Only now, since numba and scikit-learn take a second to import.
    from boxseek.methods.structured.detection import StructuredPipeline

    mapper = Mapper(model, device, dtype, backbone) if config.uses_neck else None
    return StructuredPipeline(model, mapper)
