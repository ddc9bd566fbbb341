"""Chooses how closely to look at a data set, where the user has not said."""

import numpy as np

from boxseek.common.boxes import area
from boxseek.common.config import BackboneSettings, Config
from boxseek.common.presets import build_config
from boxseek.data.check import FEW_OBJECTS
from boxseek.data.dataset import Dataset
from boxseek.data.loading import TrainingData
from boxseek.data.objects import Objects
from boxseek.learner.schedules import ENOUGH_IMAGES

CLOSER_SIZE = 560
SMALL_SIDE = 3 / 32  # of the image: three cells of the usual map


def fit_size(config: Config, data: TrainingData) -> Config:
    """The settings of a new run. A change is added to the data's notes."""
    fitted = with_size(config, size_for(data.train))
    if (size := fitted.backbone.size) != config.backbone.size:
        data.notes.append(f"Some objects are small, so backbone.size is {size}.")
    return fitted


def with_size(config: Config, size: int) -> Config:
    """Unchanged if a size was set, or there is no map."""
    is_open = config.uses_neck and "size" not in config.backbone.model_fields_set
    return build_config(config, overrides={"backbone.size": size}) if is_open else config


def size_for(train: Dataset) -> int:
    """Larger if a class is mostly small objects, and the images are few enough to afford it."""
    objects = Objects.of(train.samples)
    sides, class_id = np.sqrt(area(objects.box)), np.where(objects.difficult, -1, objects.class_id)
    has_small_class = any(
        np.median(sides[class_id == one]) < SMALL_SIDE
        for one in np.flatnonzero(train.object_counts() >= FEW_OBJECTS)
    )
    is_closer = has_small_class and len(train) < ENOUGH_IMAGES
    return CLOSER_SIZE if is_closer else BackboneSettings().size
