"""Average precision by the rules of VOC 2007 (Everingham et al., IJCV 2010, section 4.2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxseek.common.detections import Detections
from boxseek.data.dataset import Dataset
from boxseek.evaluation.matching import Matches, Outcome, match

__all__ = ["Curve", "Matches", "Outcome", "Scores", "best_confidence", "match", "score"]

# Not arange(0, 1.1, 0.1): there 3 * 0.1 exceeds 0.3, so a recall of exactly 0.3 would fall short.
_ELEVEN_POINTS = np.arange(11) / 10


@dataclass(frozen=True)
class Curve:
    """Recall and precision after each detection of a class, most confident first."""

    recall: NDArray[np.float64]
    precision: NDArray[np.float64]
    confidence: NDArray[np.float32]

    @classmethod
    def of(
        cls, outcome: NDArray[np.int8], confidence: NDArray[np.float32], objects: int
    ) -> "Curve":
        """Rank the detections that are not ignored. Equal confidences keep their order."""
        order = np.argsort(-confidence, kind="stable")
        order = order[outcome[order] != Outcome.IGNORED]
        found = np.cumsum(outcome[order] == Outcome.TRUE)
        return cls(found / objects, found / np.arange(1, len(order) + 1), confidence[order])

    def precision_at(self, recalls: NDArray[np.floating]) -> NDArray[np.float64]:
        """The best precision at each recall or beyond it; 0 where it is never reached."""
        envelope = np.maximum.accumulate(np.append(self.precision, 0)[::-1])[::-1]
        return envelope[np.searchsorted(self.recall, recalls)]

    def eleven_point_ap(self) -> float:
        return float(self.precision_at(_ELEVEN_POINTS).mean())

    def all_point_ap(self) -> float:
        return float((np.diff(self.recall, prepend=0) * self.precision_at(self.recall)).sum())


@dataclass(frozen=True)
class Scores:
    """A class with no objects has no curve, and an AP of None that stays out of the mean."""

    ap: dict[str, float | None]
    ap_all_points: dict[str, float | None]
    curves: dict[str, Curve]

    @property
    def map(self) -> float:
        return _mean(self.ap)

    @property
    def map_all_points(self) -> float:
        return _mean(self.ap_all_points)

    def to_json(self) -> dict[str, Any]:
        return {
            "map": self.map,
            "ap": self.ap,
            "map_all_points": self.map_all_points,
            "ap_all_points": self.ap_all_points,
        }


def score(dataset: Dataset, detections: Sequence[Detections], iou_threshold: float = 0.5) -> Scores:
    """Score one `Detections` an image, in the data set's order and with its class ids."""
    outcome, confidence, class_id = _judge(dataset, detections, iou_threshold)
    curves = {}
    for index, objects in enumerate(dataset.object_counts()):
        if objects:
            rows = class_id == index
            curves[dataset.classes[index]] = Curve.of(outcome[rows], confidence[rows], objects)
    undefined: dict[str, float | None] = dict.fromkeys(dataset.classes)
    return Scores(
        ap=undefined | {name: curve.eleven_point_ap() for name, curve in curves.items()},
        ap_all_points=undefined | {name: curve.all_point_ap() for name, curve in curves.items()},
        curves=curves,
    )


def best_confidence(dataset: Dataset, detections: Sequence[Detections]) -> float:
    """The threshold t at which `confidence >= t` has the best F1 over all classes.

    It lies midway between the last detection kept and the first dropped, so that it carries
    over to other images. Where nothing is found, it is 0.5.
    """
    outcome, confidence, _ = _judge(dataset, detections, iou_threshold=0.5)
    if not (outcome == Outcome.TRUE).any():
        return 0.5
    curve = Curve.of(outcome, confidence, int(dataset.object_counts().sum()))
    f1 = 2 * curve.precision * curve.recall / (curve.precision + curve.recall).clip(min=1e-12)
    following = np.append(curve.confidence[1:], 0)
    f1[following == curve.confidence] = 0  # a threshold can't separate equal confidences
    best = f1.argmax()
    return float(curve.confidence[best] + following[best]) / 2


def _judge(
    dataset: Dataset, detections: Sequence[Detections], iou_threshold: float
) -> tuple[NDArray[np.int8], NDArray[np.float32], NDArray[np.int64]]:
    """The outcome, confidence and class of every detection, image after image."""
    outcomes = [
        match(sample, found, iou_threshold).outcome
        for sample, found in zip(dataset, detections, strict=True)
    ]
    padded = [Detections.empty(), *detections]
    return (
        np.concatenate([np.zeros(0, np.int8), *outcomes]),
        np.concatenate([found.confidence for found in padded]),
        np.concatenate([found.class_id for found in padded]),
    )


def _mean(ap: Mapping[str, float | None]) -> float:
    return fmean([value for value in ap.values() if value is not None] or [0.0])
