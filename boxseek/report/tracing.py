"""Runs the model again on a few held-out images, to see the searches behind its detections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxseek.common.boxes import iou
from boxseek.common.detections import Detections, Trajectory
from boxseek.data.dataset import Dataset, Sample
from boxseek.evaluation.diagnosis import Verdict, judge_detections
from boxseek.methods.agent.actions import TRIGGER
from boxseek.report.findings import Findings

Detect = Callable[[Sequence[Path]], Sequence[Detections]]

MIN_IMAGES = 12
SHARE_OF_IMAGES = 0.1
MIN_SEARCHES = 3  # of an image, however unsure they are


@dataclass(frozen=True)
class Search:
    """A detection, and how the agent came to it."""

    name: str
    confidence: float
    xyxy: NDArray[np.float32]
    kept: bool  # whether it reaches the threshold
    verdict: Verdict
    trajectory: Trajectory
    truth: NDArray[np.float32] | None  # the labelled box behind the verdict
    truth_name: str
    iou: float  # of the detection with `truth`
    step_ious: NDArray[np.float32]  # [T], of the agent's box with `truth`

    @property
    def step(self) -> int:
        """The step that gave the detection, from 0: also the number of moves that led to it."""
        return self.trajectory.detection_step % len(self.trajectory.action)

    @property
    def triggered(self) -> bool:
        """Whether the detection is the box that the agent triggered on."""
        return bool(self.trajectory.action[self.step] == TRIGGER)

    @property
    def correct(self) -> bool:
        return self.kept and self.verdict == Verdict.CORRECT


@dataclass(frozen=True)
class Traced:
    sample: Sample
    searches: list[Search]  # most confident first


def trace(findings: Findings, detect: Detect, images: int) -> list[Traced]:
    """Empty for a method that does not search."""
    dataset = findings.dataset
    count = min(images, max(MIN_IMAGES, round(SHARE_OF_IMAGES * len(dataset))))
    samples = _across_classes(dataset)[:count]
    paths = [sample.path for sample in samples]
    found = list(detect(paths[:1])) if paths else []
    if any(len(one) and one.trajectories is None for one in found):
        return []
    if paths[1:]:
        found += detect(paths[1:])
    return [
        Traced(sample, _searches(sample, one, findings))
        for sample, one in zip(samples, found, strict=True)
        if one.trajectories
    ]


def _across_classes(dataset: Dataset) -> list[Sample]:
    """The classes take turns to give an image, at random and whatever the detector made of it."""
    shuffled = np.random.default_rng(0).permutation(len(dataset)).tolist()
    by_class: list[list[int]] = [[] for _ in dataset.classes]
    for index in shuffled:
        sample = dataset[index]
        for class_id in set(sample.class_id[~sample.difficult].tolist()):
            by_class[class_id].append(index)
    in_turn = [index for turn in zip_longest(*by_class) for index in turn if index is not None]
    return [dataset[index] for index in dict.fromkeys([*in_turn, *shuffled])]


def _searches(sample: Sample, found: Detections, findings: Findings) -> list[Search]:
    kept = int((found.confidence >= findings.diagnosis.threshold).sum())
    found = found[: max(MIN_SEARCHES, kept)]
    judged, names, searches = judge_detections(sample, found), findings.dataset.classes, []
    for row, trajectory in enumerate(found.trajectories or ()):
        target = judged.target[row]
        truth = sample.xyxy[target] if target >= 0 else None
        searches.append(
            Search(
                names[found.class_id[row]],
                float(found.confidence[row]),
                found.xyxy[row],
                row < kept,
                Verdict(judged.verdict[row]),
                trajectory,
                truth,
                names[sample.class_id[target]] if target >= 0 else "",
                float(judged.iou[row]),
                iou(trajectory.xyxy, np.zeros(4, np.float32) if truth is None else truth),
            )
        )
    return searches
