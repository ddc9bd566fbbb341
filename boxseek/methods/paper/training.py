"""The paper's stages: maps or pictures, Q-learning, the SVMs, and the final scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseek.actors.scorer import Scorer
from boxseek.common.images import read_image
from boxseek.common.windows import Window
from boxseek.compute.threads import map_on_cores
from boxseek.config.schema import Config
from boxseek.data.dataset import Sample
from boxseek.data.objects import Objects
from boxseek.methods.agent.builder import Parts
from boxseek.methods.agent.evaluation import Evaluators
from boxseek.methods.agent.q_learning import learn_q
from boxseek.methods.paper.builder import CropBuilder, PaperBuilder
from boxseek.methods.paper.pictures import Pictures, Squasher
from boxseek.training import neck
from boxseek.training.inputs import Inputs
from boxseek.training.results import Outcome, half_precision
from boxseek.training.session import Session
from boxseek.training.splits import Split, divide, spool
from boxseek.vision.backbones.loading import load_cnn
from boxseek.vision.backbones.weights import read_checkpoint


def read_backbone(config: Config) -> bytes:
    if config.uses_neck:
        return neck.read_backbone(config)
    checkpoint = read_checkpoint(config.backbone.name)
    load_cnn(checkpoint, config.agent.crop_network, torch.float32)
    return checkpoint


def train(session: Session, inputs: Inputs) -> Outcome:
    config, plan, classes = session.config, session.plan, len(inputs.data.train.classes)
    training: Split[Any]
    held_out: Split[Any]
    parts: Parts = {}
    if config.uses_neck:
        training, held_out, parts["neck"] = neck.make_maps(session, inputs)
        builder, actor = PaperBuilder(config, classes, parts["neck"]), plan.worker
    else:
        training, held_out = _make_pictures(session, inputs)
        builder, actor = CropBuilder(config, classes, inputs.backbone), plan.crop_actor
    evaluators = Evaluators(session, builder, held_out)
    state = learn_q(session, inputs, builder, training, evaluators, actor)
    parts["agent"] = half_precision(state.network)
    if config.agent.separate:
        parts["scorer"] = {"weights": _train_svms(session, builder, training, parts["agent"])}
    evaluators.grow_to(plan.encoders)  # every class in every image takes 200 steps
    return Outcome(parts, held_out.dataset, evaluators.detect_all(parts), state.updates)


def _make_pictures(session: Session, inputs: Inputs) -> tuple[Split[Pictures], Split[Pictures]]:
    data, squasher = inputs.data, Squasher(session.config.backbone.size, torch.device("cpu"))

    def squash(sample: Sample) -> NDArray[np.uint8]:
        picture, size = read_image(sample.path, at_least=squasher.side)
        return squasher.prepare(picture, Window.whole(size))

    def squash_all(samples: Sequence[Sample]) -> NDArray[np.uint8]:
        return np.stack(list(map_on_cores(squash, samples)))

    pixels = spool(session, [*data.train, *data.held_out], squash_all)
    return divide(Pictures(pixels), data.train, data.held_out)


def _train_svms(
    session: Session, builder: PaperBuilder, training: Split[Any], weights: dict[str, Tensor]
) -> Tensor:
    """One for each class. The scorers take the places that the rollout actors have left."""
    pool, objects = session.pool, Objects.of(training.dataset.samples)
    arguments = (builder, pool.engine.share(training.images), objects, weights)
    scorers = [
        pool.start("actor", index, Scorer, lambda: arguments, session.plan.worker)
        for index in range(session.plan.actors + 1)
    ]
    svms = session.map_each("scorer", scorers, range(builder.classes), Scorer.train)
    pool.stop(*scorers)
    return torch.from_numpy(np.stack(svms))
