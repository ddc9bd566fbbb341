"""A labelled data set, whatever format it came in."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


def class_key(name: str) -> str:
    """Names with the same key are one class, whatever their case and outer spaces."""
    return unicodedata.normalize("NFC", name).strip().casefold()


@dataclass(frozen=True)
class Sample:
    """One image and its objects. Sizes and boxes are those of the upright picture."""

    path: Path
    width: int
    height: int
    xyxy: NDArray[np.float32]  # [N, 4] zero-based, half-open pixels
    class_id: NDArray[np.int64]  # [N]
    difficult: NDArray[np.bool_]  # [N]; neither trained on nor scored
    # [N] each: truncated, occluded and crowd are flags; pose is text, empty where unknown.
    attributes: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @property
    def crowd(self) -> NDArray[np.bool_]:
        """[N]: which boxes are COCO crowd regions. Those are also `difficult`."""
        return self.attributes.get("crowd", np.zeros_like(self.difficult))

    def renumbered(self, new_ids: NDArray[np.int64]) -> Self:
        """Class c becomes `new_ids[c]`, and its objects are dropped where that is negative."""
        class_id = new_ids[self.class_id]
        kept = class_id >= 0
        return replace(
            self,
            xyxy=self.xyxy[kept],
            class_id=class_id[kept],
            difficult=self.difficult[kept],
            attributes={name: values[kept] for name, values in self.attributes.items()},
        )


@dataclass(frozen=True)
class Dataset:
    """The samples of one split."""

    classes: list[str]
    samples: list[Sample]
    split: str
    notes: Sequence[str] = ()  # lines for the user: what was read, and what was left out
    # The label files' own numbering, unused classes included. Empty if the format has none.
    declared_classes: Mapping[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)

    def __getitem__(self, index: int) -> Sample:
        return self.samples[index]

    def with_classes(self, classes: Sequence[str]) -> Self:
        """The same images, numbered by `classes`, such as a model's. Other objects are dropped."""
        if list(classes) == self.classes:
            return self
        ids = {class_key(name): index for index, name in enumerate(classes)}
        new_ids = np.array([ids.get(class_key(name), -1) for name in self.classes], np.int64)
        samples = [sample.renumbered(new_ids) for sample in self]
        return replace(self, classes=list(classes), samples=samples)

    def object_counts(self) -> NDArray[np.int64]:
        """[C]: the objects of each class that are not difficult."""
        ids = [sample.class_id[~sample.difficult] for sample in self]
        return np.bincount(
            np.concatenate([np.zeros(0, np.int64), *ids]), minlength=len(self.classes)
        )
