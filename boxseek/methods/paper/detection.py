"""A stored agent of the paper's protocol, from pixels to detections."""

from pathlib import Path

import torch

from boxseek.methods.agent.builder import Agent
from boxseek.methods.agent.detection import AgentPipeline, Perception
from boxseek.methods.paper.builder import CropBuilder, PaperBuilder
from boxseek.methods.paper.pictures import Squasher
from boxseek.runs.model import StoredModel
from boxseek.vision.backbones.weights import checkpoint_of
from boxseek.vision.mapper import Mapper


def load_pipeline(
    model: StoredModel, device: torch.device, dtype: torch.dtype, backbone: str | Path | None
) -> AgentPipeline:
    config, classes = model.card.config, len(model.card.classes)
    if config.uses_neck:
        perception: Perception = Mapper(model, device, dtype, backbone)
        builder = PaperBuilder(config, classes, model.parts["neck"])
    else:
        perception = Squasher(config.backbone.size, device)
        builder = CropBuilder(config, classes, checkpoint_of(model.card, backbone))
    return AgentPipeline(perception, Agent(builder, model.parts, device, dtype))
