"""Chooses how closely to look at a data set, where the user has not said."""

import numpy as np

from boxseek.common.boxes import area
from boxseek.common.config import BackboneSettings
from boxseek.data.check import FEW_OBJECTS
from boxseek.data.dataset import Dataset
from boxseek.data.objects import Objects
from boxseek.learner.schedules import ENOUGH_IMAGES

CLOSER_SIZE = 560
SMALL_SIDE = 3 / 32  # of the image: three cells of the usual map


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
