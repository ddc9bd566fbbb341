"""COCO's average precision: ten IoU thresholds, 101 recalls, objects of every size."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from boxseek.common.detections import Detections
from boxseek.data.dataset import Dataset, Sample
from boxseek.evaluation.average_precision import Curve
from boxseek.evaluation.matching import Outcome, overlaps

_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MAX_DETECTIONS = 100  # of one class in one image


def coco_ap(dataset: Dataset, detections: Sequence[Detections]) -> dict[str, float]:
    """`ap` (the mean over IoU 0.5 to 0.95), `ap50` and `ap75`. Arguments are as for `score`."""
    counts = dataset.object_counts()
    if not counts.any():
        return {"ap": 0.0, "ap50": 0.0, "ap75": 0.0}
    ranked = [_most_confident(found) for found in detections]
    outcomes = np.hstack([_match(*pair) for pair in zip(dataset, ranked, strict=True)])
    confidence = np.concatenate([found.confidence for found in ranked])
    class_id = np.concatenate([found.class_id for found in ranked])

    per_class = []
    for index in np.flatnonzero(counts):
        rows = class_id == index
        curves = (Curve.of(row, confidence[rows], counts[index]) for row in outcomes[:, rows])
        per_class.append([curve.precision_at(_RECALLS).mean() for curve in curves])
    ap = np.mean(per_class, axis=0)
    return {"ap": float(ap.mean()), "ap50": float(ap[0]), "ap75": float(ap[5])}


def _most_confident(found: Detections) -> Detections:
    order = np.lexsort((-found.confidence, found.class_id))
    class_id = found.class_id[order]
    rank_in_class = np.arange(len(order)) - np.searchsorted(class_id, class_id)
    return found[order[rank_in_class < _MAX_DETECTIONS]]


def _match(sample: Sample, ranked: Detections) -> NDArray[np.int8]:
    """[thresholds, N] outcomes. Unlike in VOC, matched objects can't be matched again."""
    outcome = np.full((len(_THRESHOLDS), len(ranked)), Outcome.FALSE, np.int8)
    overlap = overlaps(sample, ranked)
    excused = overlap[:, sample.difficult].max(axis=1, initial=0)
    outcome[excused >= _THRESHOLDS[:, None]] = Outcome.IGNORED

    # Reversed because COCO gives a tie to the last object, and argmax to the first.
    overlap = overlap[:, ~sample.difficult][:, ::-1]
    free = np.ones((len(_THRESHOLDS), overlap.shape[1]), bool)
    for row in np.flatnonzero(overlap.max(axis=1, initial=0) >= _THRESHOLDS[0]):
        on_offer = overlap[row] * free
        hit = on_offer.max(axis=1) >= _THRESHOLDS
        free[hit, on_offer.argmax(axis=1)[hit]] = False
        outcome[hit, row] = Outcome.TRUE
    return outcome
