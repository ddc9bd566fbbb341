"""A stored agent of the paper's protocol, from pixels to detections."""

from pathlib import Path

from boxseek.compute.target import Target
from boxseek.methods.agent.agent import Agent, Perception, TorchSearcher
from boxseek.methods.agent.detection import AgentPipeline
from boxseek.methods.paper.builder import CropBuilder, PaperBuilder
from boxseek.methods.paper.pictures import Squasher
from boxseek.runs.model import StoredModel
from boxseek.vision.backbones.weights import checkpoint_of
from boxseek.vision.mapper import Mapper


def load_pipeline(model: StoredModel, target: Target, backbone: str | Path | None) -> AgentPipeline:
    config, classes = model.card.config, len(model.card.classes)
    if config.uses_neck:
        perception: Perception = Mapper(model, target, backbone)
        builder = PaperBuilder(config, classes, model.parts["neck"])
    else:
        perception = Squasher(config.backbone.size, target.device)
        builder = CropBuilder(config, classes, checkpoint_of(model.card, backbone))
    agent = Agent(builder, model.parts, target.device, target.dtype)
    return AgentPipeline(TorchSearcher(perception, agent), config)
