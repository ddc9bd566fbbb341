"""How AP varies with objects' size, aspect and other characteristics (Hoiem et al., ECCV 2012)."""

from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxseek.common.boxes import area
from boxseek.data.dataset import Dataset
from boxseek.evaluation.average_precision import Curve
from boxseek.evaluation.diagnosis import Diagnosis

MIN_OBJECTS = 5  # of one class in one group; with fewer, AP is mostly noise
_QUANTILES = (0.1, 0.3, 0.7, 0.9)
_SIZES = ("tiny", "small", "medium", "large", "huge")
_ASPECTS = ("very tall", "tall", "medium", "wide", "very wide")

Groups = dict[str, NDArray[np.bool_]]  # a mask over the objects, by the group's name


class Group(NamedTuple):
    name: str
    objects: int
    ap: float  # normalised, and averaged over classes


@dataclass(frozen=True)
class Sensitivity:
    characteristic: str
    groups: list[Group]
    worst: float  # the mean over classes of each one's worst group
    best: float
    left_out: list[str]  # the groups that have objects, but too few of any class


def sensitivities(dataset: Dataset, diagnosis: Diagnosis) -> list[Sensitivity]:
    """One for each characteristic that varies within a class, the widest range of AP first."""
    measured = [
        one
        for name, groups in _characteristics(dataset, diagnosis).items()
        if (one := _measure(name, groups, diagnosis))
    ]
    return sorted(measured, key=lambda one: one.worst - one.best)


def normalised_ap(curve: Curve, objects: float) -> float:
    """AP as if the class had this many objects, so that rare groups compare with common ones."""
    false = np.arange(1, len(curve.recall) + 1) * (1 - curve.precision)
    true = curve.recall * objects
    return replace(curve, precision=true / (true + false)).all_point_ap()


def _measure(characteristic: str, groups: Groups, diagnosis: Diagnosis) -> Sensitivity | None:
    scored, classes = diagnosis.scored, diagnosis.scored_classes
    by_group, by_class = defaultdict(list), []
    for class_id in classes:
        of_class = scored & (diagnosis.objects.class_id == class_id)
        sizes = {name: int((members & of_class).sum()) for name, members in groups.items()}
        aps = {
            name: normalised_ap(
                diagnosis.curve(class_id, among=groups[name]), scored.sum() / len(classes)
            )
            for name, size in sizes.items()
            if size >= MIN_OBJECTS
        }
        if len(aps) > 1:
            by_class.append(list(aps.values()))
            for name, ap in aps.items():
                by_group[name].append((sizes[name], ap))
    if not by_class:
        return None
    means = [
        Group(name, sum(size for size, _ in rows), fmean(ap for _, ap in rows))
        for name in groups
        if (rows := by_group[name])
    ]
    left_out = [name for name in groups if not by_group[name] and (groups[name] & scored).any()]
    worst, best = fmean(map(min, by_class)), fmean(map(max, by_class))
    return Sensitivity(characteristic, means, worst, best, left_out)


def _characteristics(dataset: Dataset, diagnosis: Diagnosis) -> dict[str, Groups]:
    boxes, company = diagnosis.objects.xyxy, diagnosis.objects.company
    image_areas = np.array([sample.width * sample.height for sample in dataset])
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    characteristics = {
        "size": _by_quantile(area(boxes) / image_areas[diagnosis.objects.image], _SIZES, diagnosis),
        "aspect": _by_quantile(width / height, _ASPECTS, diagnosis),
        "company": {
            "alone": company == 1,
            "2 to 4": (company > 1) & (company < 5),
            "5 or more": company >= 5,
        },
    }
    for name in dict.fromkeys(name for sample in dataset for name in sample.attributes):
        characteristics[name] = _by_attribute(dataset, name)
    return characteristics


def _by_quantile(
    values: NDArray[np.floating], names: tuple[str, ...], diagnosis: Diagnosis
) -> Groups:
    """Each class has its own scale: a small bus is larger than a large bottle."""
    level, scored = np.full(len(values), -1), diagnosis.scored
    for class_id in diagnosis.scored_classes:
        rows = scored & (diagnosis.objects.class_id == class_id)
        level[rows] = np.searchsorted(np.quantile(values[rows], _QUANTILES), values[rows])
    return {name: level == index for index, name in enumerate(names)}


def _by_attribute(dataset: Dataset, name: str) -> Groups:
    """Objects whose value is unknown are in no group."""
    values = [
        value
        for sample in dataset
        for value in sample.attributes.get(name, np.full(len(sample.xyxy), "")).tolist()
    ]
    words = {False: "no", True: "yes"}
    texts = np.array([words[v] if isinstance(v, bool) else str(v) for v in values], str)
    return {text: texts == text for text in np.unique(texts).tolist() if text}
