"""Recognising a picture after it has been re-encoded or resized.

A fingerprint is an 8 × 8 grey thumbnail and a summary of the labels. The thumbnail alone can't
tell two frames of a fixed camera apart when only a small object has moved, but the labels can.
"""

import math
import os
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxseek.common.errors import DataError
from boxseek.common.images import read_image
from boxseek.data.dataset import Dataset, Sample, class_key

# Stored models hold fingerprints, so how they are made must not change.
_SIDE = 8
_DECODED_SIDE = 40

MAX_GREY_DIFFERENCE = 4  # of 255, in any cell; hard compression and resizing give up to 3
MAX_SHIFT = 0.03  # of any edge of the mean box, as a share of the picture's side
_MIN_CONTRAST = 4  # a thumbnail's range of greys is at least this many times its tolerance
_REDRAWN_SHIFT = 0.05  # how far a box moves when it is drawn again, as a share of its side
_ROUNDING_PIXELS = 1.5  # how far it moves when it is resized with its picture

_CLASSES, _MEAN_BOX, _OBJECTS, _SIZE = 0, slice(1, 5), 5, slice(6, 8)  # columns of a layout


@dataclass(frozen=True)
class Fingerprints:
    """One row for each picture."""

    thumbnails: NDArray[np.uint8]  # [N, 64]
    layouts: NDArray[np.float32]  # [N, 8]: a hash of the classes, mean box, objects, width, height

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            pixels = b"".join(pool.map(_thumbnail, (sample.path for sample in dataset)))
        thumbnails = np.frombuffer(bytearray(pixels), np.uint8).reshape(-1, _SIDE**2)
        return cls(thumbnails, _layouts(dataset))

    def points(self, *, with_labels: bool) -> NDArray[np.float64]:
        """Coordinates in which copies differ by at most 1 along every axis."""
        greys = self.thumbnails / (MAX_GREY_DIFFERENCE + 0.5)
        return np.hstack([_layout_points(self.layouts), greys]) if with_labels else greys


class FingerprintIndex:
    """Finds a picture's copies without comparing it with every other picture."""

    def __init__(self, known: Fingerprints, *, with_labels: bool = True) -> None:
        self._known, self._with_labels = known, with_labels
        self._tree = _tree(known.points(with_labels=with_labels))

    def copies(self, pictures: Fingerprints, row: int) -> NDArray[np.intp]:
        """The rows of the known pictures that are copies of this row of `pictures`."""
        one = Fingerprints(pictures.thumbnails[row : row + 1], pictures.layouts[row : row + 1])
        # Faint pictures all look alike at this size, so they must match more closely.
        tolerance = min(MAX_GREY_DIFFERENCE, int(np.ptp(one.thumbnails)) // _MIN_CONTRAST)
        if not tolerance:
            return np.zeros(0, np.intp)
        point = one.points(with_labels=self._with_labels)[0]
        near = np.array(self._tree.query_ball_point(point, 1, p=np.inf), np.intp)
        difference = abs(self._known.thumbnails[near].astype(int) - one.thumbnails)
        near = near[difference.max(axis=1) <= tolerance]
        if self._with_labels:
            near = near[_same_places(one.layouts[0], self._known.layouts[near])]
        return np.asarray(near)


def labelled_alike(dataset: Dataset) -> NDArray[np.intp]:
    """The images whose labels resemble another's. Only these need decoding to find copies."""
    points, kinds, counts = np.unique(
        _layout_points(_layouts(dataset)), axis=0, return_inverse=True, return_counts=True
    )
    distances, _ = _tree(points).query(points, k=[2], p=np.inf, distance_upper_bound=1)
    return np.flatnonzero((np.isfinite(distances[:, 0]) | (counts > 1))[kinds.ravel()])


def _thumbnail(path: Path) -> bytes:
    try:
        picture, (width, height) = read_image(path, at_least=_DECODED_SIDE)
    except DataError:
        return bytes(_SIDE**2)  # matches nothing; whatever needs the pixels names the file
    # A JPEG that is decoded at an eighth of its size is padded to a whole number of pixels.
    scale = 2 ** round(math.log2(width / picture.width))
    box = 0, 0, min(width / scale, picture.width), min(height / scale, picture.height)
    grey = picture.convert("L").resize((_DECODED_SIDE,) * 2, Image.Resampling.BILINEAR, box)
    return grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR).tobytes()


def _layouts(dataset: Dataset) -> NDArray[np.float32]:
    hashes = np.array([zlib.crc32(ascii(class_key(name)).encode()) for name in dataset.classes])

    def layout(sample: Sample) -> Iterator[float]:
        size, objects = (sample.width, sample.height), len(sample.xyxy)
        yield hashes[sample.class_id].sum() % 2**24  # float32 holds 24 bits exactly
        yield from sample.xyxy.sum(axis=0) / max(objects, 1) / (size * 2)
        yield from (objects, *size)

    return np.array([list(layout(sample)) for sample in dataset], np.float32).reshape(-1, 8)


def _layout_points(layouts: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.column_stack([2.0 * layouts[:, _CLASSES], layouts[:, _MEAN_BOX] / MAX_SHIFT])


def _same_places(layout: NDArray[np.float32], others: NDArray[np.float32]) -> NDArray[np.bool_]:
    """[N]: whether the boxes differ by no more than redrawing or resizing would explain."""
    box, size = layout[_MEAN_BOX], layout[_SIZE]
    redrawn = _REDRAWN_SHIFT * (box[2:] - box[:2]) / max(layout[_OBJECTS], 1)
    rounded = (others[:, _SIZE] != size) * _ROUNDING_PIXELS / np.minimum(others[:, _SIZE], size)
    slack = np.tile(np.maximum(redrawn, rounded), 2)
    return np.asarray((abs(others[:, _MEAN_BOX] - box) <= slack).all(axis=1))


def _tree(points: NDArray[np.float64]) -> Any:
    from scipy.spatial import KDTree  # slow to import, and reading a named split never needs it

    return KDTree(points)
