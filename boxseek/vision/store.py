"""A run's view of the feature cache."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from boxseek.common.errors import RunError
from boxseek.common.files import digest
from boxseek.common.windows import Grid
from boxseek.compute.target import Precision, Target
from boxseek.config.schema import Config
from boxseek.vision.cache import FeatureCache
from boxseek.vision.int8_tokens import runs_in_int8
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
        self._config, self.backbone_sha256 = config, backbone_sha256

    @cached_property
    def target(self) -> Target:
        return Target(self._config.cluster.device, self._config.cluster.precision)

    @property
    def precision(self) -> Precision:
        """What every encoder must use, whatever its own node would choose. `auto` means int8."""
        if runs_in_int8(self._config.backbone, self.backbone_sha256, self.target):
            return "auto"
        return "bf16" if self.target.dtype == torch.bfloat16 else "fp32"

    @property
    def name(self) -> str:
        """Stands for everything that the tokens depend on, but the image."""
        settings = self._config.backbone.model_dump(exclude={"name", "int8"})
        described = (ENCODING_VERSION, self.backbone_sha256, settings, self.precision)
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
