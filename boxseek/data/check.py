"""What was read from a data set, and what is wrong with it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from boxseek.common.boxes import area
from boxseek.data.dataset import Dataset
from boxseek.data.duplicates import connected, copies_of, find_copies
from boxseek.data.problems import Fault, Problem
from boxseek.data.source import Source, open_source
from boxseek.data.splits import paths_of

FEW_OBJECTS = 10
_SIZE_QUANTILES = {"least": 0, "p10": 0.1, "median": 0.5, "p90": 0.9, "most": 1}


@dataclass(frozen=True)
class SplitSummary:
    images: int
    background_images: int
    objects: dict[str, int]  # by class, without the difficult ones
    difficult: int

    @classmethod
    def of(cls, dataset: Dataset) -> "SplitSummary":
        return cls(
            images=len(dataset),
            background_images=sum(len(sample.xyxy) == 0 for sample in dataset),
            objects=dict(zip(dataset.classes, dataset.object_counts().tolist(), strict=True)),
            difficult=sum(int(sample.difficult.sum()) for sample in dataset),
        )


@dataclass(frozen=True)
class CheckReport:
    path: Path
    format: str
    dataset: Dataset  # every usable image
    splits: dict[str, SplitSummary]
    seeded_split: bool  # whether train and val come from the seeded split
    box_sizes: dict[str, dict[str, float]]  # quantiles of √area, in pixels and relative
    problems: list[Problem]

    def to_json(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "format": self.format,
            "classes": self.dataset.classes,
            **asdict(SplitSummary.of(self.dataset)),
            "splits": {name: asdict(summary) for name, summary in self.splits.items()},
            "seeded_split": self.seeded_split,
            "box_sizes": self.box_sizes,
            "problems": [
                {
                    "kind": problem.fault.name.lower(),
                    "file": str(problem.file),
                    "message": problem.detail or problem.fault.heading,
                    "remedy": problem.fault.remedy,
                }
                for problem in self.problems
            ],
        }


def check(path: str | Path) -> CheckReport:
    """Read the data as training would. Raises DataError only where none of it can be used."""
    source = open_source(path).require_objects()
    return CheckReport(
        path=source.path,
        format=source.format,
        dataset=source.everything,
        splits={name: SplitSummary.of(source.split(name)) for name in source.splits},
        seeded_split=bool(source.seeded),
        box_sizes=_box_sizes(source.everything),
        problems=[*source.problems, *_copies(source), *_training_problems(source)],
    )


def _box_sizes(dataset: Dataset) -> dict[str, dict[str, float]]:
    areas = {
        "pixels": [area(sample.xyxy) for sample in dataset],
        "relative": [area(sample.xyxy) / (sample.width * sample.height) for sample in dataset],
    }
    sides = {unit: np.sqrt(np.concatenate(values)) for unit, values in areas.items()}
    return {
        unit: {name: round(float(np.quantile(values, q)), 3) for name, q in _SIZE_QUANTILES.items()}
        for unit, values in sides.items()
    }


def _copies(source: Source) -> Iterator[Problem]:
    """Each image that repeats another, named once."""
    groups = find_copies(source.everything)
    training, val, test = (
        paths_of(source.splits.get(name or "", []))
        for name in (source.training_split, "val", "test")
    )
    copies = copies_of(training, groups)
    leaked = {path: original for path, original in copies.items() if path in val or path in test}
    for path, original in leaked.items():
        yield Problem(Fault.LEAKED, path, f"is a copy of {original}.")
    for group in connected(groups):
        original, *others = (path for path in group if path not in leaked)
        for path in others:
            yield Problem(Fault.DUPLICATE, path, f"is a copy of {original}.")


def _training_problems(source: Source) -> Iterator[Problem]:
    if source.training_split is None:
        return
    train = source.split(source.training_split)
    for name in ("val", "test"):
        for image in sorted(paths_of(train.samples) & paths_of(source.splits.get(name, []))):
            yield Problem(Fault.SHARED_IMAGE, image, f"is in both {train.split} and {name}.")
    for name, count in zip(train.classes, train.object_counts(), strict=True):
        if count < FEW_OBJECTS:
            yield Problem(Fault.RARE_CLASS, source.path, f"{name!r} has {count} in {train.split}.")
