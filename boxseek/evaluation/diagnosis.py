"""Why detections are wrong and objects are missed, after Hoiem et al., ECCV 2012.

They separate confusion with a similar class from confusion with any other. Here both are CONFUSED,
since a user's data has no list of which classes look alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxseek.common.boxes import pairwise_iou
from boxseek.common.detections import Detections
from boxseek.data.dataset import Dataset, Sample
from boxseek.evaluation.average_precision import Curve
from boxseek.evaluation.matching import Outcome, match

HIT_IOU = 0.5
NEAR_IOU = 0.1


class Verdict(IntEnum):
    """Whether a detection is right, or why it is wrong. The first case that fits applies."""

    IGNORED = Outcome.IGNORED
    CORRECT = 0
    DUPLICATE = 1  # of an object that a more confident detection found
    MISPLACED = 2  # near an object of its class
    CONFUSED = 3  # near an object of another class
    BACKGROUND = 4


class Fate(IntEnum):
    """Whether an object was found, or why it was missed. The first case that fits applies."""

    IGNORED = -1
    FOUND = 0
    UNSURE = 1  # found, but under the confidence threshold
    MISPLACED = 2  # a confident, wrong detection of its class is near
    CROWDED = 3  # the detection that found a neighbour of its class is near
    CONFUSED = 4  # a confident, wrong detection of another class is on it
    UNSEEN = 5


MISTAKES = tuple(verdict for verdict in Verdict if verdict > Verdict.CORRECT)
MISSES = tuple(fate for fate in Fate if fate > Fate.FOUND)


class DetectionRows(NamedTuple):
    """One row for each detection."""

    image: NDArray[np.int64]
    xyxy: NDArray[np.float32]
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int64]
    verdict: NDArray[np.int64]
    target: NDArray[np.int64]  # the row of the object that explains the verdict, or -1
    iou: NDArray[np.float64]  # with that object


class ObjectRows(NamedTuple):
    """One row for each labelled object."""

    image: NDArray[np.int64]
    xyxy: NDArray[np.float32]
    class_id: NDArray[np.int64]
    fate: NDArray[np.int64]
    suspect: NDArray[np.int64]  # the row of the detection that explains the fate, or -1
    rank: NDArray[np.float64]  # of the detection that found it, by confidence in its image; or inf
    company: NDArray[np.int64]  # objects of its class in its image, itself included


@dataclass(frozen=True)
class Diagnosis:
    detections: DetectionRows
    objects: ObjectRows
    threshold: float  # the least confidence that is kept

    @property
    def kept(self) -> NDArray[np.bool_]:
        """A mask of the detections that reach the threshold."""
        return self.detections.confidence >= self.threshold

    @property
    def scored(self) -> NDArray[np.bool_]:
        """A mask of the objects that are not difficult."""
        return np.not_equal(self.objects.fate, Fate.IGNORED)

    @property
    def scored_classes(self) -> list[int]:
        return [int(class_id) for class_id in np.unique(self.objects.class_id[self.scored])]

    def curve(
        self,
        class_id: int,
        *,
        among: NDArray[np.bool_] | None = None,
        forgiving: Verdict | None = None,
    ) -> Curve:
        """A class's precision-recall curve.

        `among` masks the objects to score. Detections with the verdict `forgiving` are ignored.
        """
        rows, objects = self._rows(class_id), self._objects(class_id)
        if among is not None:
            objects &= among
        verdict = self.detections.verdict[rows]
        correct = verdict == Verdict.CORRECT
        outcome = np.where(correct, Outcome.TRUE, Outcome.FALSE).astype(np.int8)
        outcome[correct & ~objects[self.detections.target[rows]]] = Outcome.IGNORED
        if forgiving is not None:
            outcome[verdict == forgiving] = Outcome.IGNORED
        return Curve.of(outcome, self.detections.confidence[rows], int(objects.sum()))

    def map_without(self, mistake: Verdict) -> float:
        """The mAP once every detection with this verdict is dropped."""
        curves = [self.curve(class_id, forgiving=mistake) for class_id in self.scored_classes]
        return fmean([curve.eleven_point_ap() for curve in curves] or [0.0])

    def recall_at(self, proposals: NDArray[np.integer]) -> NDArray[np.float64]:
        """For each k in `proposals`, the share of objects found by their image's top k boxes."""
        ranks = np.sort(self.objects.rank[self.scored])
        return np.searchsorted(ranks, proposals, side="right") / max(len(ranks), 1)

    def _rows(self, class_id: int) -> NDArray[np.intp]:
        found = self.detections
        return np.flatnonzero((found.class_id == class_id) & (found.verdict != Verdict.IGNORED))

    def _objects(self, class_id: int) -> NDArray[np.bool_]:
        return np.asarray(self.scored & (self.objects.class_id == class_id))


def diagnose(dataset: Dataset, detections: Sequence[Detections], confidence: float) -> Diagnosis:
    """Judge one `Detections` an image. Objects' fates are at the threshold `confidence`."""
    all_found, all_objects = [], []
    first_detection = first_object = 0
    for image, (sample, found) in enumerate(zip(dataset, detections, strict=True)):
        judged = judge_detections(sample, found, image)
        objects = _judge_objects(sample, judged, confidence, image)
        judged.target[judged.target >= 0] += first_object
        objects.suspect[objects.suspect >= 0] += first_detection
        all_found.append(judged)
        all_objects.append(objects)
        first_detection += len(found)
        first_object += len(sample.xyxy)
    return Diagnosis(
        DetectionRows(*map(np.concatenate, zip(*all_found, strict=True))),
        ObjectRows(*map(np.concatenate, zip(*all_objects, strict=True))),
        confidence,
    )


def judge_detections(sample: Sample, found: Detections, image: int = 0) -> DetectionRows:
    """The verdicts in one image. `target` indexes the sample's objects."""
    own = match(sample, found, HIT_IOU)
    other_class = found.class_id[:, None] != sample.class_id
    other, other_iou = _best(pairwise_iou(found.xyxy, sample.xyxy) * other_class)
    verdict = _first_that_fits(
        {
            Verdict.IGNORED: own.outcome == Outcome.IGNORED,
            Verdict.CORRECT: own.outcome == Outcome.TRUE,
            Verdict.DUPLICATE: own.iou >= HIT_IOU,
            Verdict.MISPLACED: own.iou >= NEAR_IOU,
            Verdict.CONFUSED: other_iou >= NEAR_IOU,
        },
        otherwise=Verdict.BACKGROUND,
    )
    cases = [verdict == Verdict.BACKGROUND, verdict == Verdict.CONFUSED]
    return DetectionRows(
        np.full(len(found), image),
        found.xyxy,
        found.confidence,
        found.class_id,
        verdict,
        np.select(cases, [-1, other], own.object_index),
        np.select(cases, [0.0, other_iou], own.iou),
    )


def _judge_objects(
    sample: Sample, found: DetectionRows, confidence: float, image: int
) -> ObjectRows:
    count = len(sample.xyxy)
    overlap = pairwise_iou(sample.xyxy, found.xyxy)
    same_class = sample.class_id[:, None] == found.class_id
    correct, confident = found.verdict == Verdict.CORRECT, found.confidence >= confidence
    wrong = np.isin(found.verdict, MISTAKES)

    finder = np.full(count, -1)
    finder[found.target[correct]] = np.flatnonzero(correct)
    near, near_iou = _best(overlap * (same_class & confident & wrong))
    neighbour, neighbour_iou = _best(overlap * (same_class & confident & ~wrong))
    other, other_iou = _best(overlap * (~same_class & confident & wrong))
    fate = _first_that_fits(
        {
            Fate.IGNORED: sample.difficult,
            Fate.FOUND: np.isin(finder, np.flatnonzero(confident)),
            Fate.UNSURE: finder >= 0,
            Fate.MISPLACED: near_iou >= NEAR_IOU,
            Fate.CROWDED: neighbour_iou >= NEAR_IOU,
            Fate.CONFUSED: other_iou >= HIT_IOU,
        },
        otherwise=Fate.UNSEEN,
    )
    suspects = {Fate.MISPLACED: near, Fate.CROWDED: neighbour, Fate.CONFUSED: other}
    places = np.argsort(np.argsort(-found.confidence, kind="stable")) + 1
    return ObjectRows(
        np.full(count, image),
        sample.xyxy,
        sample.class_id,
        fate,
        np.select([fate == one for one in suspects], list(suspects.values()), finder),
        np.append(places, np.inf)[finder],
        np.bincount(sample.class_id)[sample.class_id],
    )


def _best(overlap: NDArray[np.floating]) -> tuple[NDArray[np.intp], NDArray[np.floating]]:
    """Each row's greatest overlap and its column, which is -1 where nothing overlaps."""
    padded = np.hstack([np.zeros((len(overlap), 1)), overlap])
    return padded.argmax(axis=1) - 1, padded.max(axis=1)


def _first_that_fits(cases: dict[int, NDArray[np.bool_]], otherwise: int) -> NDArray[np.int64]:
    return np.select(list(cases.values()), list(cases), otherwise).astype(np.int64)
