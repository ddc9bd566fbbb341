"""The role that turns pictures into visual words, where the agent has its encoder."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from boxseek.common.images import read_image
from boxseek.methods.structured.words import (
    LONGEST_SIDE,
    Descriptors,
    assign_words,
    describe,
    learn_codebook,
    thinned,
)

File = tuple[str, bytes]  # a name and the contents


class Describer:
    def sample(self, files: Sequence[File], each: int, seed: int) -> list[Descriptors]:
        return [thinned(_describe(file), each, seed) for file in files]

    def cluster(self, sampled: Sequence[Descriptors], words: int, seed: int) -> NDArray[np.float32]:
        return learn_codebook(sampled, len(sampled), words, sum(len(s.sift) for s in sampled), seed)

    def assign(
        self, files: Sequence[File], codebook: NDArray[np.float32], grid: int
    ) -> list[NDArray[np.int32]]:
        return [assign_words(_describe(file), codebook, grid) for file in files]


def _describe(file: File) -> Descriptors:
    picture, _ = read_image(file[1], at_least=LONGEST_SIDE, name=file[0])
    return describe(np.asarray(picture))
