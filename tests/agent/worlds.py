"""Random maps and objects, for tests of the mechanics."""

import numpy as np
import torch

from boxseek.data.objects import Objects
from boxseek.methods.agent.builder import AgentBuilder
from boxseek.vision.maps import FeatureMaps
from boxseek.vision.neck import Heads


def random_boxes(count, random):
    corners = np.sort(random.random((count, 2, 2), np.float32), axis=1)
    return (corners * 0.9 + np.float32([[0], [0.1]])).reshape(count, 4)


def small_world(config, images=12, classes=3, builder=AgentBuilder):
    """A builder, maps of two shapes, and their objects."""
    random, channels = np.random.default_rng(0), config.neck.channels
    torch.manual_seed(0)
    shapes = [(8, 6, channels) if i % 3 else (7, 9, channels) for i in range(images)]
    maps = FeatureMaps.of([random.normal(size=shape).astype(np.float16) for shape in shapes])
    count = 3 * images
    objects = Objects(
        np.arange(count) // 3,
        random.integers(classes, size=count),
        random_boxes(count, random),
        np.arange(count) % 7 == 6,
    )
    return (
        builder(config, classes, Heads(channels, classes).state_dict(prefix="heads.")),
        maps,
        objects,
    )
