"""Which detection found which object, by the rules of VOC 2007."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from boxseek.common.boxes import area, intersection, pairwise_iou
from boxseek.common.detections import Detections
from boxseek.data.dataset import Sample


class Outcome(IntEnum):
    IGNORED = -1  # on a difficult object, or inside a crowd region
    FALSE = 0
    TRUE = 1


@dataclass(frozen=True)
class Matches:
    """One row for each detection of an image, in the detections' order.

    A false detection whose `iou` reaches the threshold is a duplicate.
    """

    outcome: NDArray[np.int8]  # [N] of Outcome
    object_index: NDArray[np.int64]  # [N] the object of its class that it overlaps most, or -1
    iou: NDArray[np.float64]  # [N] with that object


def overlaps(sample: Sample, found: Detections) -> NDArray[np.float64]:
    """[N, M] IoU, and 0 across classes. For a crowd, the share of the detection inside it."""
    boxes, objects = found.xyxy.astype(np.float64), sample.xyxy.astype(np.float64)
    overlap = pairwise_iou(boxes, objects)
    if (crowd := sample.crowd).any():
        inside = intersection(boxes[:, None], objects[None, crowd])
        overlap[:, crowd] = inside / area(boxes).clip(min=1e-12)[:, None]
    return np.where(found.class_id[:, None] == sample.class_id, overlap, 0.0)


def match(sample: Sample, found: Detections, iou_threshold: float = 0.5) -> Matches:
    """Match each detection to the object that it overlaps most. The most confident is TRUE."""
    outcome = np.full(len(found), Outcome.FALSE, np.int8)
    if len(found) == 0 or len(sample.xyxy) == 0:
        return Matches(outcome, np.full(len(found), -1, np.int64), np.zeros(len(found)))

    overlap = overlaps(sample, found)
    outcome[(overlap[:, sample.crowd] >= iou_threshold).any(axis=1)] = Outcome.IGNORED
    overlap[:, sample.crowd] = 0
    nearest, iou = overlap.argmax(axis=1), overlap.max(axis=1)
    hit = (iou >= iou_threshold) & (iou > 0)
    outcome[hit & sample.difficult[nearest]] = Outcome.IGNORED

    claims = np.flatnonzero(hit & ~sample.difficult[nearest])
    claims = claims[np.argsort(-found.confidence[claims], kind="stable")]
    _, first = np.unique(nearest[claims], return_index=True)
    outcome[claims[first]] = Outcome.TRUE
    return Matches(outcome, np.where(iou > 0, nearest, -1), iou)
