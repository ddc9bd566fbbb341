"""A stored agent, from pixels to detections."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from boxseek.common.detections import Detections
from boxseek.common.windows import Window
from boxseek.methods.agent.builder import Agent, AgentBuilder
from boxseek.methods.agent.ranking import rank
from boxseek.runs.model import StoredModel
from boxseek.vision.mapper import Mapper


class Perception(Protocol):
    """From pictures to what the agent's observer reads."""

    def prepare(self, picture: Image.Image, window: Window) -> NDArray[np.uint8]: ...

    def __call__(self, pixels: Sequence[NDArray[np.uint8]]) -> Any: ...


class AgentPipeline:
    def __init__(self, perception: Perception, agent: Agent) -> None:
        self.perception, self.agent, self.prepare = perception, agent, perception.prepare
        self.size = agent.builder.config.backbone.size

    def detect(
        self, inputs: Sequence[NDArray[np.uint8]], windows: Sequence[Window], confidence: float
    ) -> list[Detections]:
        searched, settings = self.agent.attend(self.perception(inputs)), self.agent.builder.config
        return [
            rank(attended, window, settings.search, min_confidence=confidence, trajectories=True)
            for attended, window in zip(searched, windows, strict=True)
        ]


def load_pipeline(
    model: StoredModel, device: torch.device, dtype: torch.dtype, backbone: str | Path | None
) -> AgentPipeline:
    builder = AgentBuilder(model.card.config, len(model.card.classes), model.parts["neck"])
    agent = Agent(builder, model.parts, device, dtype)
    return AgentPipeline(Mapper(model, device, dtype, backbone), agent)
