"""Visual words, as in section 5.1 of Blaschko and Lampert.

    described = [describe(picture) for picture in pictures]
    codebook = learn_codebook(described, len(pictures))
    points = assign_words(describe(picture), codebook, grid=32)

The paper's descriptor is SURF, which OpenCV's wheels leave out. This is SIFT, upright, compared
under the Hellinger kernel.
"""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from boxseek.common.errors import DataError

LONGEST_SIDE = 500  # larger pictures are shrunk, which bounds the cost and the range of scales
GRID_STEP = 6
SALIENT_POINTS = 1000
RANDOM_POINTS = 1000
KEYPOINT_SIZES = (2.0, 6.0)  # OpenCV describes a patch six times as wide as the keypoint
KMEANS_ITERATIONS = 8
POINTS_AT_ONCE = 512  # so that their scores stay in the processor's cache


class Descriptors(NamedTuple):
    position: NDArray[np.float32]  # [P, 2] (x, y), as shares of the picture's sides
    sift: NDArray[np.uint8]  # [P, 128]


def describe(picture: NDArray[np.uint8], seed: int = 0) -> Descriptors:
    """Describe an RGB picture [H, W, 3] on a grid, at corners, and at random places and sizes."""
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    shrink = min(1.0, LONGEST_SIDE / max(grey.shape))
    height, width = (max(round(side * shrink), GRID_STEP) for side in grey.shape)
    grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)

    rng = np.random.default_rng(seed)
    lattice = np.mgrid[GRID_STEP // 2 : width : GRID_STEP, GRID_STEP // 2 : height : GRID_STEP]
    corners = cv2.goodFeaturesToTrack(grey, SALIENT_POINTS, qualityLevel=0.01, minDistance=3)
    salient = np.zeros((0, 2)) if corners is None else corners.reshape(-1, 2)
    scattered = rng.uniform(0, (width - 1, height - 1), (RANDOM_POINTS, 2))
    places = np.concatenate([lattice.reshape(2, -1).T, salient, scattered])
    sizes = np.full(len(places), np.mean(KEYPOINT_SIZES))
    sizes[-RANDOM_POINTS:] = rng.uniform(*KEYPOINT_SIZES, RANDOM_POINTS)

    keypoints = [cv2.KeyPoint(x, y, size, 0) for x, y, size in np.c_[places, sizes].tolist()]
    _, sift = cv2.SIFT.create().compute(grey, keypoints)
    position = (places + 0.5) / (width, height)
    return Descriptors(position.astype(np.float32), np.asarray(sift, np.uint8))


def thinned(described: Descriptors, count: int, seed: int) -> Descriptors:
    rows = np.random.default_rng(seed).permutation(len(described.sift))[:count]
    return Descriptors(described.position[rows], described.sift[rows])


def learn_codebook(
    described: Iterable[Descriptors],
    pictures: int,
    words: int = 3000,
    samples: int = 100_000,
    seed: int = 0,
) -> NDArray[np.float32]:
    """K-means centres [words, 128] of about `samples` descriptors, drawn evenly from the pictures.

    `described` is read once, so it may be a generator; `pictures` is its length.
    """
    each = -(-samples // max(pictures, 1))
    drawn = [thinned(one, each, seed).sift for one in described]
    distinct = np.unique(np.concatenate(drawn), axis=0) if drawn else np.zeros((0, 128), np.uint8)
    if len(distinct) < words:
        raise DataError(
            f"The training pictures gave {len(distinct)} distinct descriptors, too few for "
            f"{words} visual words. Add pictures, or ask for fewer words."
        )
    kmeans = KMeans(
        words, init="random", n_init=1, max_iter=KMEANS_ITERATIONS, random_state=seed % 2**32
    )
    return np.asarray(kmeans.fit(_hellinger(distinct)).cluster_centers_, np.float32)


def assign_words(
    described: Descriptors, codebook: NDArray[np.float32], grid: int
) -> NDArray[np.int32]:
    """[P, 3] of (column, row, nearest word), on a grid × grid lattice over the picture."""
    # The nearest word has the largest x · w − |w|² / 2. A last column of ones brings that term in.
    points = np.pad(_hellinger(described.sift), ((0, 0), (0, 1)), constant_values=1)
    words = np.vstack([codebook.T, -(codebook**2).sum(axis=1) / 2])
    parts = np.array_split(points, -(-len(points) // POINTS_AT_ONCE))
    nearest = np.concatenate([(part @ words).argmax(axis=1) for part in parts])
    cell = (described.position * grid).clip(max=grid - 1)
    return np.column_stack([cell, nearest]).astype(np.int32)


def _hellinger(sift: NDArray[np.uint8]) -> NDArray[np.float32]:
    values = sift.astype(np.float32)
    return np.asarray(np.sqrt(values / values.sum(axis=1, keepdims=True).clip(min=1)), np.float32)
