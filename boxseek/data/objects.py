"""Every object of a data set in four flat arrays: the form that training takes them in."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from boxseek.common.windows import Window
from boxseek.data.dataset import Sample


class Objects(NamedTuple):
    image: NDArray[np.int64]  # [N], rising
    class_id: NDArray[np.int64]  # [N]
    box: NDArray[np.float32]  # [N, 4] as fractions of the image's sides
    difficult: NDArray[np.bool_]  # [N]

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> Self:
        return cls(
            np.repeat(np.arange(len(samples)), [len(sample.class_id) for sample in samples]),
            np.concatenate([sample.class_id for sample in samples]),
            np.concatenate(
                [Window.whole((s.width, s.height)).to_fractions(s.xyxy) for s in samples]
            ),
            np.concatenate([sample.difficult for sample in samples]),
        )

    def pairs(self) -> NDArray[np.int64]:
        """[P, 2]: each image with each class that it has objects of."""
        return np.unique(np.column_stack([self.image, self.class_id])[~self.difficult], axis=0)

    def in_image(self, image: int) -> Self:
        rows = slice(*np.searchsorted(self.image, [image, image + 1]))
        return type(self)(
            self.image[rows], self.class_id[rows], self.box[rows], self.difficult[rows]
        )
