"""The paper's baseline (section 5.1): a linear SVM on true boxes against sampled background.

Its weights are used just as the structured SVM's are. The intercept moves no maximum, so it is
dropped.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.svm import LinearSVC

from boxseek.common.boxes import pairwise_iou
from boxseek.common.errors import DataError
from boxseek.common.windows import Grid
from boxseek.methods.structured.features import CellBoxes, LabelledImage, box_masks, snap

MAX_OVERLAP = 0.2
DRAWS_A_BOX = 20  # a crowded image may have no room for a negative, so the draws are bounded


def sample_negatives(
    truths: NDArray[np.floating], grid: Grid, count: int, rng: np.random.Generator
) -> CellBoxes:
    """Up to `count` random boxes with an IoU of at most 20% with the truths and one another."""
    corners = np.sort(rng.integers(grid[::-1], size=(count * DRAWS_A_BOX, 2, 2)), axis=1)
    drawn: CellBoxes = corners.reshape(-1, 4) + np.array([0, 0, 1, 1])
    free = (pairwise_iou(drawn, truths) <= MAX_OVERLAP).all(axis=1)
    chosen: list[int] = []
    while len(chosen) < count and free.any():
        chosen.append(int(free.argmax()))
        free &= pairwise_iou(drawn[chosen[-1:]], drawn)[0] <= MAX_OVERLAP
    return drawn[chosen]


def train_binary(
    images: Sequence[LabelledImage],
    class_id: int,
    c_values: Sequence[float],
    negatives: int = 5,
    seed: int = 0,
) -> list[NDArray[np.float64]]:
    """Weights [D] for each C, with `negatives` boxes from every image, with the class or not."""
    rng = np.random.default_rng(seed)
    pooled, labels = [], []
    for image in images:
        grid = image.features.grid
        objects = snap(image.xyxy[image.objects(class_id)], grid)
        background = sample_negatives(image.xyxy[image.class_id == class_id], grid, negatives, rng)
        masks = box_masks(np.concatenate([objects, background]), grid)
        pooled.append(sparse.csr_array(masks @ image.features.cells()))
        labels += [True] * len(objects) + [False] * len(background)
    if len(set(labels)) < 2:
        raise DataError(
            f"Binary training needs both objects of class {class_id} and background around them, "
            "and the training images lack one of the two. Add images, or train the structured SVM."
        )
    features = sparse.vstack(pooled)
    # The tolerance is LIBLINEAR's own default. scikit-learn's is a hundredth of that, and slow.
    svms = (LinearSVC(C=c, dual=False, tol=0.01) for c in c_values)
    return [svm.fit(features, labels).coef_[0] for svm in svms]
