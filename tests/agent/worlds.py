"""Random maps and objects, for tests of the mechanics."""

import numpy as np
import torch

from boxseek.data.objects import Objects
from boxseek.vision.maps import FeatureMaps
from boxseek.vision.neck import Heads


def random_boxes(count, random):
    corners = np.sort(random.random((count, 2, 2), np.float32), axis=1)
    return (corners * 0.9 + np.float32([[0], [0.1]])).reshape(count, 4)


def small_world(images=12, classes=3, channels=16, grid=8):
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    maps = random.normal(size=(images, grid, grid, channels)).astype(np.float16)
    count = 3 * images
    objects = Objects(
        np.arange(count) // 3,
        random.integers(classes, size=count),
        random_boxes(count, random),
        np.arange(count) % 7 == 6,
    )
    return FeatureMaps(maps, dict(Heads(channels, classes).state_dict()), classes), objects
