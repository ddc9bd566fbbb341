"""Every default that depends on the data: the picture size, and how long each stage trains."""

import math

import numpy as np

from boxseek.common.boxes import area
from boxseek.config.presets import build_config
from boxseek.config.schema import BackboneSettings, Config, NeckSettings
from boxseek.data.check import FEW_OBJECTS
from boxseek.data.dataset import Dataset
from boxseek.data.loading import TrainingData
from boxseek.data.objects import Objects

ENOUGH_IMAGES = 5000  # to train a neck from nothing in `neck.epochs`
# Shares of the usual training. On a small data set, longer training overfits label noise.
NECK_AFTER_HEAD_START, AGENT_AFTER_HEAD_START = 0.7, 0.35
# A larger size, for a class whose median side is under this share of the image. At the next
# smaller size, that is three or four cells of the map.
LARGER_SIZES = {560: 3 / 32, 448: 4 / 26}


def fit_size(config: Config, data: TrainingData) -> Config:
    """The settings of a new run. A change is added to the data's notes."""
    fitted = with_size(config, size_for(data.train))
    if (size := fitted.backbone.size) != config.backbone.size:
        data.notes.append(f"Some objects are small, so backbone.size is {size}.")
    return fitted


def as_resumed(config: Config, earlier: Config) -> Config:
    """How a run sees its pictures was settled when it began, so it need not be given again."""
    unset = {"keep_aspect", "int8"} - config.backbone.model_fields_set
    kept = {"backbone": earlier.backbone.model_dump(include=unset)}
    return build_config(with_size(config, earlier.backbone.size), overrides=kept)


def with_size(config: Config, size: int) -> Config:
    """Unchanged if a size was set, or there is no map."""
    is_open = config.uses_neck and "size" not in config.backbone.model_fields_set
    return build_config(config, overrides={"backbone.size": size}) if is_open else config


def size_for(train: Dataset) -> int:
    """Larger if a class is mostly small objects, and the images are few enough to afford it."""
    objects = Objects.of(train.samples)
    sides, class_id = np.sqrt(area(objects.box)), np.where(objects.difficult, -1, objects.class_id)
    counted = np.flatnonzero(train.object_counts() >= FEW_OBJECTS)
    smallest = min((np.median(sides[class_id == one]) for one in counted), default=1)
    larger = [size for size, side in LARGER_SIZES.items() if smallest < side]
    return max(larger) if larger and len(train) < ENOUGH_IMAGES else BackboneSettings().size


def neck_updates(settings: NeckSettings, images: int, *, has_head_start: bool = False) -> int:
    if settings.updates:
        return settings.updates
    if has_head_start:
        return math.ceil(
            NECK_AFTER_HEAD_START * settings.epochs * max(images, 100) / settings.batch
        )
    return _updates(settings.epochs, images, ENOUGH_IMAGES, 0.25, settings.batch)


def agent_updates(config: Config, objects: Objects, *, has_head_start: bool = False) -> int:
    settings = config.learner
    if settings.updates:
        return settings.updates
    if settings.epochs:
        steps = settings.epochs * len(objects.pairs()) * config.agent.max_steps
        return math.ceil(steps * config.replay.samples_per_insert / settings.batch)
    count = max(int((~objects.difficult).sum()), 200)
    each = settings.samples_per_object * (AGENT_AFTER_HEAD_START if has_head_start else 1)
    return _updates(each, count, 12_000, 0.5, settings.batch)


def _updates(each: float, count: int, enough: int, power: float, batch: int) -> int:
    """In step with the data from `enough` items up. Below that, each item is seen more often."""
    return math.ceil(each * math.pow(max(enough / count, 1), power) * count / batch)
