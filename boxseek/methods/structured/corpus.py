"""The features of many images in a few large arrays, which Ray can share with no copy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from boxseek.data.dataset import Sample
from boxseek.methods.structured.features import DenseMap, FeatureMap, LabelledImage, WordMap
from boxseek.vision.maps import FeatureMaps

SAMPLED_MAPS = 200


class Corpus(Protocol):
    def __getitem__(self, index: int) -> FeatureMap: ...


@dataclass(frozen=True)
class DenseCorpus:
    maps: FeatureMaps
    moments: NDArray[np.float32]  # [2, channels]: the training maps' mean and deviation

    @staticmethod
    def moments_of(maps: FeatureMaps) -> NDArray[np.float32]:
        some = maps[:: -(-len(maps) // SAMPLED_MAPS)].cells.astype(np.float32)
        return np.stack([some.mean(axis=0), some.std(axis=0) + 1e-6])

    def __getitem__(self, index: int) -> FeatureMap:
        return DenseMap(self.maps.map(index), *self.moments)


@dataclass(frozen=True)
class WordCorpus:
    points: NDArray[np.int32]  # [P, 3] of (column, row, word), image after image
    starts: NDArray[np.int64]  # [images + 1]
    grid: int
    words: int

    @classmethod
    def of(cls, points: Sequence[NDArray[Any]], grid: int, words: int) -> Self:
        return cls(np.concatenate(points), np.cumsum([0, *map(len, points)]), grid, words)

    def __getitem__(self, index: int) -> FeatureMap:
        points = self.points[self.starts[index] : self.starts[index + 1]]
        return WordMap(points, self.grid, self.words)


def labelled(corpus: Corpus, samples: Sequence[Sample]) -> list[LabelledImage]:
    return [LabelledImage.from_sample(i, corpus[i], sample) for i, sample in enumerate(samples)]
