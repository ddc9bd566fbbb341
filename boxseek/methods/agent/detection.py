"""A stored agent, from pixels to detections."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxseek.common.detections import Detections
from boxseek.common.windows import Window
from boxseek.compute.target import Target
from boxseek.config.schema import Config
from boxseek.methods.agent.compiled import CompiledSearcher
from boxseek.methods.agent.ranking import rank
from boxseek.methods.agent.search import Attended
from boxseek.runs.model import StoredModel
from boxseek.vision.int8_tokens import runs_in_int8


class Searcher(Protocol):
    """`prepare` each picture; then call it on those of one shape."""

    @property
    def prepare(self) -> Callable[[Image.Image, Window], NDArray[np.uint8]]: ...

    def __call__(self, pixels: Sequence[NDArray[np.uint8]]) -> list[Attended]: ...


class AgentPipeline:
    def __init__(self, searcher: Searcher, config: Config) -> None:
        self.searcher, self.config, self.size = searcher, config, config.backbone.size

    def prepare(self, picture: Image.Image, window: Window) -> NDArray[np.uint8]:
        return self.searcher.prepare(picture, window)

    def detect(
        self, inputs: Sequence[NDArray[np.uint8]], windows: Sequence[Window], confidence: float
    ) -> list[Detections]:
        return [
            rank(one, window, self.config.search, min_confidence=confidence, trajectories=True)
            for one, window in zip(self.searcher(inputs), windows, strict=True)
        ]


def load_pipeline(model: StoredModel, target: Target, backbone: str | Path | None) -> AgentPipeline:
    card = model.card
    if runs_in_int8(card.config.backbone, card.backbone_sha256, target):
        return AgentPipeline(CompiledSearcher(model, backbone), card.config)
    from boxseek.methods.agent.agent import torch_searcher

    return AgentPipeline(torch_searcher(model, target, backbone), card.config)
