"""The figures that `train`, `demo` and `evaluate` give back."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from boxseek.common.detections import Detections
from boxseek.data.dataset import Dataset
from boxseek.evaluation.average_precision import Scores, score
from boxseek.evaluation.coco import coco_ap


@dataclass(frozen=True)
class Result:
    """AP at IoU 0.5 by VOC 2007's rules, from 0 to 1. A class with no objects has None."""

    map: float
    ap: dict[str, float | None]
    map_all_points: float
    ap_all_points: dict[str, float | None]
    split: str
    images: int
    coco: dict[str, float]  # ap (0.5 to 0.95), ap50 and ap75
    boxes: dict[str, dict[str, Any]] = field(default_factory=dict)  # AP of other kinds of box
    trained_on: int = 0  # how many of the images `evaluate` knew as the model's training pictures

    @classmethod
    def of(
        cls, dataset: Dataset, detections: Sequence[Detections], scores: Scores | None = None
    ) -> Self:
        """`scores` are those of the same detections, where the caller has them already."""
        voc, coco = (scores or score(dataset, detections)).to_json(), coco_ap(dataset, detections)
        return cls(**voc, split=dataset.split, images=len(dataset), coco=coco)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
