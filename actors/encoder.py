"""The role that runs the frozen backbone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from boxseek.common.errors import DataError
from boxseek.common.files import digest
from boxseek.common.images import read_image
from boxseek.common.windows import Window
from boxseek.compute.batching import map_by_shape
from boxseek.compute.target import Precision, Target
from boxseek.compute.threads import map_on_cores
from boxseek.config.schema import Config
from boxseek.vision.tokens import Tokeniser


class Encoder:
    """Takes files' contents and not paths, so its node needs no view of the data."""

    def __init__(self, config: Config, checkpoint: bytes, precision: Precision) -> None:
        target = Target(config.cluster.device, precision)
        self._tokeniser = Tokeniser(lambda: checkpoint, digest(checkpoint), config.backbone, target)
        self._size, self._on_gpu = config.backbone.size, not target.is_cpu

    def encode(self, files: Sequence[tuple[str, bytes]]) -> list[NDArray[np.int8] | DataError]:
        """(name, contents) of each image -> its tokens, or why it can't be decoded."""
        decoded = list(map_on_cores(self._decode, files))
        pictures = [one for one in decoded if not isinstance(one, DataError)]
        limit = len(files) if self._on_gpu else 1
        tokens = iter(map_by_shape(self._encode, pictures, np.shape, limit))
        return [one if isinstance(one, DataError) else next(tokens) for one in decoded]

    def _encode(self, pictures: list[NDArray[np.uint8]]) -> NDArray[np.int8]:
        return self._tokeniser(pictures).values.cpu().numpy()

    def _decode(self, file: tuple[str, bytes]) -> NDArray[np.uint8] | DataError:
        try:
            picture, size = read_image(file[1], at_least=self._size, name=file[0])
        except DataError as error:
            return error
        return self._tokeniser.resizer(picture, Window.whole(size))
