"""From the boxes that an agent looked at to detections."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from boxseek.common.boxes import batched_nms, pairwise_iou
from boxseek.common.detections import Detections, Trajectory
from boxseek.common.windows import Window
from boxseek.config.schema import SearchSettings
from boxseek.methods.agent.actions import TRIGGER
from boxseek.methods.agent.search import Attended

Mode = Literal["final", "attended", "triggered"]
MODES: tuple[Mode, ...] = ("final", "attended", "triggered")
VOTING_IOU = 0.7
MIN_CONFIDENCE = 0.001


def rank(
    attended: Attended,
    window: Window,
    settings: SearchSettings,
    mode: Mode = "final",
    *,
    min_confidence: float = 0,
    trajectories: bool = False,
) -> Detections:
    """The detections in one window, in the picture's pixels.

    `attended` scores every box that the agent looked at, and `triggered` only those where it
    pulled the trigger, both exactly as it left them. `final` takes the attended boxes, adds the
    network's offsets and lets overlapping boxes vote.
    """
    scores = np.sqrt(attended.quality * attended.evidence)
    eligible = attended.action == TRIGGER if mode == "triggered" else True
    rows = np.flatnonzero(eligible & (scores >= max(min_confidence, MIN_CONFIDENCE)))
    refine = mode == "final" and settings.refine
    boxes = _with_offsets(attended) if refine else attended.box
    rows = rows[batched_nms(boxes[rows], scores[rows], attended.class_id[rows], settings.nms_iou)]
    kept = _vote(rows, boxes, scores, attended.class_id) if refine else boxes[rows]
    confidence = _soft_nms(kept, scores[rows], attended.class_id[rows], settings.overlap_tolerance)

    paths = [_trajectory(attended, row, window) for row in rows.tolist()] if trajectories else None
    found = Detections(window.to_pixels(kept), confidence, attended.class_id[rows], paths)
    order = np.argsort(-confidence, kind="stable")
    return found[order[confidence[order] >= min_confidence]]


def proposal_order(attended: Attended) -> NDArray[np.intp]:
    """The paper's ranking of regions as proposals: triggers first, and then by Q-value.

    A region that was attended several times is listed once.
    """
    order = np.lexsort((-attended.q.max(axis=1), attended.action != TRIGGER))
    return order[np.sort(np.unique(attended.box[order], axis=0, return_index=True)[1])]


def _with_offsets(attended: Attended) -> NDArray[np.float32]:
    if attended.offsets is None:
        return attended.box
    sides = np.tile(attended.box[:, 2:] - attended.box[:, :2], 2)
    # Short of a half, so that a box can't turn inside out.
    return np.asarray(attended.box + sides * attended.offsets.clip(-0.49, 0.49)).clip(0, 1)


def _vote(
    rows: NDArray[np.intp],
    boxes: NDArray[np.float32],
    scores: NDArray[np.float32],
    class_id: NDArray[np.int64],
) -> NDArray[np.float32]:
    """Each of `rows` becomes the weighted mean of the boxes of its class that agree with it."""
    agree = (pairwise_iou(boxes[rows], boxes) >= VOTING_IOU) & (class_id[rows, None] == class_id)
    agree[np.arange(len(rows)), rows] = True
    weights = agree * (scores**4 + 1e-20)
    return np.asarray(weights @ boxes / weights.sum(axis=1, keepdims=True), np.float32).clip(0, 1)


def _soft_nms(
    boxes: NDArray[np.float32],
    scores: NDArray[np.float32],
    class_id: NDArray[np.int64],
    tolerance: float,
) -> NDArray[np.float32]:
    """Soft-NMS on boxes in falling order: one that overlaps a better one may still be right."""
    overlaps = np.tril(pairwise_iou(boxes, boxes) * (class_id[:, None] == class_id), -1)
    return np.asarray(scores * np.exp(-((overlaps.max(1, initial=0) / tolerance) ** 4)), np.float32)


def _trajectory(attended: Attended, row: int, window: Window) -> Trajectory:
    steps = attended.search == attended.search[row]
    boxes = window.to_pixels(attended.box[steps])
    return Trajectory(boxes, attended.action[steps], attended.q[steps], int(steps[:row].sum()))
