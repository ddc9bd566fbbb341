"""A run's view of the feature cache."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from boxseek.common.errors import RunError
from boxseek.common.windows import Grid
from boxseek.compute.devices import pick_device, pick_dtype
from boxseek.config.schema import Config
from boxseek.vision.backbones.weights import digest
from boxseek.vision.cache import FeatureCache
from boxseek.vision.tokens import Tokens

ENCODING_VERSION = 2  # raise it when the same settings would give other tokens


class FeaturesMissing(RunError):
    """The learner is new, or its cache was cleared: encode what is missing, and `begin` again."""


class FeatureStore:
    """The tokens of a run's images. It opens the cache of the node where it is first used."""

    def __init__(
        self, config: Config, backbone_sha256: str, grids: Mapping[str, Grid], width: int
    ) -> None:
        """`grids` has each image's key, which is the digest of its file. `width` is a token's."""
        self.grids, self.width = grids, width
        self._config, self._backbone_sha256 = config, backbone_sha256

    @cached_property
    def dtype(self) -> torch.dtype:
        """What every encoder computes in, whatever its own node would choose."""
        cluster = self._config.cluster
        return pick_dtype(pick_device(cluster.device), cluster.precision)

    @property
    def name(self) -> str:
        """Stands for everything that the tokens depend on, but the image."""
        settings = self._config.backbone.model_dump(exclude={"name"})
        described = (ENCODING_VERSION, self._backbone_sha256, settings, self.dtype)
        return digest(repr(described).encode())[:16]

    @cached_property
    def cache(self) -> FeatureCache:
        cache = FeatureCache(self.name)
        largest = max(grid.cells for grid in self.grids.values())
        cache.reserve(list(self.grids), (1 + largest) * self.width)
        return cache

    def write(self, tokens: Mapping[str, NDArray[np.int8]]) -> None:
        for key, values in tokens.items():
            self.cache[key] = values

    def read(self, key: str) -> NDArray[np.int8]:
        try:
            return self.cache[key]
        except FileNotFoundError:
            raise FeaturesMissing from None

    def batch(self, keys: Sequence[str]) -> Tokens:
        """The images must have the same grid."""
        values = np.stack([self.read(key) for key in keys])
        return Tokens(torch.from_numpy(values), self.grids[keys[0]])
