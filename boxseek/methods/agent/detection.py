"""A stored agent, from pixels to detections."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load
from torch import Tensor

from boxseek.common.detections import Detections
from boxseek.common.images import square_pixels
from boxseek.methods.agent.agent import Agent
from boxseek.methods.agent.ranking import rank
from boxseek.runs.model import StoredModel
from boxseek.vision.backbones.weights import checkpoint_of
from boxseek.vision.mapper import Mapper
from boxseek.vision.maps import FeatureMaps


class AgentPipeline:
    """Searches the neck's maps or, with the crop observer, the pictures themselves."""

    def __init__(
        self,
        model: StoredModel,
        device: torch.device,
        dtype: torch.dtype,
        backbone: str | Path | None = None,
    ) -> None:
        self._config = config = model.card.config
        self.size, self._device = config.backbone.size, device
        self.mapper = Mapper(model, device, dtype, backbone) if config.uses_neck else None
        if self.mapper:
            reader = self.mapper.neck.heads.state_dict()
        else:
            reader = load(checkpoint_of(model.card, backbone))
        like = FeatureMaps(np.zeros((0, 2, 2, 1), np.float16), reader, len(model.card.classes))
        self.agent = Agent(config, like, model.parts, device, dtype)

    def prepare(self, picture: Image.Image) -> Tensor:
        return torch.from_numpy(square_pixels(picture, self.size))

    def scenes(self, inputs: Sequence[Tensor]) -> Tensor:
        pixels = torch.stack(list(inputs))
        return self.mapper.from_pixels(pixels) if self.mapper else pixels.to(self._device)

    def detect(
        self, inputs: Sequence[Tensor], sizes: Sequence[tuple[int, int]], confidence: float
    ) -> list[Detections]:
        return [
            rank(attended, size, self._config.search, least=confidence, trajectories=True)
            for attended, size in zip(self.agent.attend(self.scenes(inputs)), sizes, strict=True)
        ]
