"""Choosing C by cross-validation."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from boxseek.common.boxes import iou
from boxseek.methods.structured.features import LabelledImage, weight_maps
from boxseek.methods.structured.subwindow import best_subwindow

# Trains on the images, and returns weights for each of the settings being compared.
Trainer = Callable[[Sequence[LabelledImage]], Sequence[NDArray[np.float64]]]


def train_with_best_c(
    images: Sequence[LabelledImage],
    class_id: int,
    train: Callable[[Sequence[LabelledImage], Sequence[float]], Sequence[NDArray[np.float64]]],
    c_values: Sequence[float],
    folds: int,
    seed: int,
) -> NDArray[np.float64]:
    """Train on all the images, with the C that cross-validates best. One image can't choose."""
    best = len(c_values) // 2
    if len(c_values) > 1 and sum(bool(len(image.objects(class_id))) for image in images) > 1:
        quality = cross_validate(images, class_id, lambda part: train(part, c_values), folds, seed)
        best = int(quality.argmax())
    return train(images, c_values[: best + 1])[-1]


def cross_validate(
    images: Sequence[LabelledImage], class_id: int, train: Trainer, folds: int = 5, seed: int = 0
) -> NDArray[np.float64]:
    """For each setting, the mean IoU of the best box in held-out images that have the class.

        quality = cross_validate(images, 0, lambda part: train_structured(part, 0, c_values))
        c = c_values[quality.argmax()]

    IoU still tells settings apart where they all find every object.
    """
    present = [image for image in images if len(image.objects(class_id))]
    if min(len(present), folds) < 2:
        raise ValueError(
            f"cross-validation needs two folds and two images of class {class_id}, "
            f"not {folds} and {len(present)}"
        )
    order = np.random.default_rng(seed).permutation(len(present))
    overlaps = []
    for rows in np.array_split(order, min(folds, len(present))):
        held = {present[row].index: present[row] for row in rows}
        weights = np.stack(train([image for image in images if image.index not in held]))
        for image in held.values():
            truths = image.xyxy[image.class_id == class_id]
            boxes = [best_subwindow(values)[0] for values in weight_maps(image.features, weights)]
            overlaps.append([iou(box, truths).max() for box in boxes])
    return np.asarray(np.mean(overlaps, axis=0))
