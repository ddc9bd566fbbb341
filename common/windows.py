"""The one transform between a picture and the part of it that a network sees."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Size = tuple[int, int]  # (width, height) in pixels, as Pillow has it


class Grid(NamedTuple):
    """The shape of a map, in cells."""

    height: int
    width: int

    @property
    def cells(self) -> int:
        return self.height * self.width

    @property
    def corner(self) -> NDArray[np.float32]:
        """(width, height, width, height): times a box in fractions, it gives one in cells."""
        return np.array(self[::-1] * 2, np.float32)


class Window(NamedTuple):
    """A rectangle of an upright picture. Inside it, boxes are fractions of its sides."""

    picture: Size
    xyxy: tuple[float, float, float, float]

    @classmethod
    def whole(cls, picture: Size) -> Self:
        return cls(picture, (0, 0, *picture))

    @property
    def size(self) -> tuple[float, float]:
        return self.xyxy[2] - self.xyxy[0], self.xyxy[3] - self.xyxy[1]

    def to_fractions(self, xyxy: NDArray[np.float32]) -> NDArray[np.float32]:
        """[N, 4] pixels of the picture -> [N, 4] fractions of the window."""
        origin, sides = self._frame()
        return (xyxy - origin) / sides

    def to_pixels(self, boxes: NDArray[np.floating]) -> NDArray[np.float32]:
        """The inverse of `to_fractions`."""
        origin, sides = self._frame()
        return np.asarray(boxes * sides + origin, np.float32)

    def resample(self, picture: Image.Image, size: Size) -> NDArray[np.uint8]:
        """The window as [height, width, 3]. `picture` may have been decoded at a reduced size."""
        x1, y1, x2, y2 = np.divide(self.xyxy, self.picture * 2) * (picture.size * 2)
        return np.array(picture.resize(size, Image.Resampling.BICUBIC, (x1, y1, x2, y2)), np.uint8)

    def _frame(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return np.array(self.xyxy[:2] * 2, np.float32), np.array(self.size * 2, np.float32)
