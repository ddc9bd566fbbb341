"""From images to feature maps: encode them, train the neck, and apply it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseek.cluster.pool import Replaced, Worker
from boxseek.common.errors import DataError
from boxseek.compute.batching import map_by_shape
from boxseek.config.data_defaults import neck_updates
from boxseek.config.schema import Config
from boxseek.data.dataset import Dataset
from boxseek.data.objects import Objects
from boxseek.learner.neck_learner import CPU_IMAGES_AT_ONCE, NeckLearner
from boxseek.training.encoding import encode_missing
from boxseek.training.inputs import Inputs
from boxseek.training.learning import learn
from boxseek.training.minutes import NECK_SHARE
from boxseek.training.results import half_precision
from boxseek.training.session import Session
from boxseek.training.splits import Split, divide, spool
from boxseek.vision.backbones.loading import load_dinov2
from boxseek.vision.backbones.weights import read_checkpoint
from boxseek.vision.grids import Resizer
from boxseek.vision.mapper import FrozenNeck
from boxseek.vision.maps import FeatureMaps
from boxseek.vision.store import FeaturesMissing, FeatureStore

Weights = dict[str, Tensor]


def read_backbone(config: Config) -> bytes:
    checkpoint = read_checkpoint(config.backbone.name)
    load_dinov2(checkpoint, config.backbone, torch.float32)
    return checkpoint


def make_maps(
    session: Session, inputs: Inputs
) -> tuple[Split[FeatureMaps], Split[FeatureMaps], Weights]:
    """Both splits, less any image that could not be encoded, and the neck as a model stores it."""
    store = _store(session.config, inputs)
    arguments = (session.config, store, len(inputs.data.train.classes))
    learner = session.pool.start(
        "learner", 0, NeckLearner, lambda: arguments, session.plan.lone_learner
    )
    while True:
        with suppress(Replaced, FeaturesMissing):  # a new learner's node may have an empty cache
            train, held_out = _encode(session, learner, inputs)
            neck = _train(session, learner, inputs, train)
            keys = [inputs.keys[sample.path] for sample in (*train, *held_out)]
            cells = _apply(session, learner, neck, keys)
            session.pool.stop(learner)
            maps = FeatureMaps(cells, np.array([store.grids[key] for key in keys]))
            return *divide(maps, train, held_out), neck


def _store(config: Config, inputs: Inputs) -> FeatureStore:
    backbone = load_dinov2(inputs.backbone, config.backbone, torch.float32)
    resizer = Resizer(config.backbone, backbone.stride)
    grids = {
        inputs.keys[one.path]: resizer.grid((one.width, one.height))
        for one in (*inputs.data.train, *inputs.data.held_out)
    }
    width = backbone.channels * len(config.backbone.layers)
    return FeatureStore(config, inputs.backbone_sha256, grids, width)


def _encode(session: Session, learner: Worker[NeckLearner], inputs: Inputs) -> list[Dataset]:
    left_out = set(session.checkpoint.left_out)
    files = {key: path for path, key in inputs.keys.items() if key not in left_out}
    left_out |= encode_missing(session, learner, files, inputs.backbone)
    session.checkpoint.left_out = sorted(left_out)
    train, held_out = (
        replace(split, samples=[one for one in split if inputs.keys[one.path] not in left_out])
        for split in (inputs.data.train, inputs.data.held_out)
    )
    if not train.object_counts().any() or not held_out.samples:
        raise DataError("Too few images could be encoded to train and score. Allow more --minutes.")
    return [train, held_out]


def _train(
    session: Session, learner: Worker[NeckLearner], inputs: Inputs, train: Dataset
) -> Weights:
    checkpoint, start = session.checkpoint, inputs.head_start.get("neck", {})
    keys, objects = [inputs.keys[sample.path] for sample in train], Objects.of(train.samples)
    session.pool.call(learner, NeckLearner.begin, keys, objects, start, checkpoint.neck)
    updates = neck_updates(session.config.neck, len(train), has_head_start=bool(start))
    learn(
        session, "neck", learner, session.budget("neck", updates, NECK_SHARE * session.seconds_left)
    )
    assert checkpoint.neck
    return half_precision(checkpoint.neck.network)


def _apply(
    session: Session, learner: Worker[NeckLearner], weights: Weights, keys: Sequence[str]
) -> NDArray[np.float16]:
    """On the learner's node, since the tokens are there."""
    config = session.config

    def cells_of(role: NeckLearner, part: Sequence[str]) -> NDArray[np.float16]:
        store, neck = role.store, FrozenNeck(weights, config.neck, role.store.target)
        limit = CPU_IMAGES_AT_ONCE if store.target.is_cpu else len(part)
        maps = map_by_shape(
            lambda batch: neck(store.batch(batch)).cpu().numpy(), part, store.grids.get, limit
        )
        return FeatureMaps.of(maps).cells

    return spool(session, keys, lambda part: session.pool.call(learner, cells_of, part))
