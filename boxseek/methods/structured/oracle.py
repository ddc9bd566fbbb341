"""The most violated constraint of each training example (equations 6, 7 and 9).

An example is one object, or one image that lacks the class. The paper has a single box an image;
where there are more, each is learnt with the others' cells blanked, as they would be once found.
Nothing here keeps state, so any worker can serve any shard.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxseek.common.boxes import iou
from boxseek.methods.structured.features import LabelledImage, box_masks, snap
from boxseek.methods.structured.subwindow import best_subwindow

GOLDEN_RATIO = (1 + 5**0.5) / 2
OBJECT_BITS = 20  # an example's number is its image's index, followed by its object's row


class Constraints(NamedTuple):
    """Each row asks that weights · difference ≥ loss − the example's slack."""

    example: NDArray[np.int64]  # [M]
    difference: NDArray[np.float32]  # [M, D]: the true label's feature minus the wrong label's
    loss: NDArray[np.float64]  # [M]

    @classmethod
    def join(cls, parts: Sequence["Constraints"]) -> "Constraints":
        filled = [part for part in parts if len(part.example)] or parts[:1]
        return cls(*map(np.concatenate, zip(*filled, strict=True)))


def most_violated(
    images: Iterable[LabelledImage],
    class_id: int,
    weights: NDArray[np.floating],
    absent_share: float = 0.0,
) -> Constraints:
    """One constraint for each example of the class in `images`, under `weights` [D].

    `absent_share` of the images without the class are examples too, always the same ones. The
    paper uses none of them, and leaves it to the reranker to tell whether an object is there.
    """
    single = weights.astype(np.float32)
    examples, differences, losses = [], [], []
    for image in images:
        if class_id in image.class_id:
            found = _violations_of_objects(image, class_id, single)
        elif image.index * GOLDEN_RATIO % 1 < absent_share:
            found = _violation_of_absence(image, single)
        else:
            continue
        for row, difference, loss in found:
            examples.append((image.index << OBJECT_BITS) + row)
            differences.append(difference)
            losses.append(loss)
    return Constraints(
        np.array(examples, np.int64),
        np.array(differences, np.float32).reshape(len(examples), len(weights)),
        np.array(losses, np.float64),
    )


Violation = tuple[int, NDArray[np.float32], float]  # the object's row, the difference, the loss


def _violations_of_objects(
    image: LabelledImage, class_id: int, weights: NDArray[np.float32]
) -> Iterator[Violation]:
    grid, cells = image.features.grid, image.features.cells()
    scores = cells @ weights
    truths = snap(image.xyxy, grid)
    masks = box_masks(truths, grid)
    background = 1 - masks[image.class_id == class_id].max(axis=0)
    for row in image.objects(class_id):
        visible = background + masks[row]
        box, score = best_subwindow((scores * visible).reshape(grid), truths[row])
        if score >= 1:
            wrong = box_masks(box[None], grid)[0] * visible
            yield int(row), (masks[row] - wrong) @ cells, 1 - float(iou(box, truths[row]))
        else:  # "absent" has no features and a loss of 1, so it scores 1
            yield int(row), masks[row] @ cells, 1.0


def _violation_of_absence(
    image: LabelledImage, weights: NDArray[np.float32]
) -> Iterator[Violation]:
    grid, cells = image.features.grid, image.features.cells()
    box, _ = best_subwindow((cells @ weights).reshape(grid))
    yield 0, -box_masks(box[None], grid)[0] @ cells, 1.0
