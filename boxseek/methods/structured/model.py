"""A trained detector: for each class, weights that find boxes and a reranker that judges them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boxseek.common.boxes import batched_nms, pairwise_iou
from boxseek.common.detections import Detections
from boxseek.common.windows import Window
from boxseek.methods.structured.features import FeatureMap, weight_maps
from boxseek.methods.structured.histograms import describe_boxes
from boxseek.methods.structured.proposals import Search, propose
from boxseek.methods.structured.reranker import Reranker

MIN_CONFIDENCE = 0.002
NMS_IOU = 0.3
VOTING_IOU = 0.5


@dataclass(frozen=True)
class ClassModel:
    weights: NDArray[np.float32]  # [D], scaled so that a typical object's weight map peaks at 1
    gate: float  # a weight map with a lower peak is not searched
    reranker: Reranker

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"weights": self.weights, "gate": np.array(self.gate), **self.reranker.arrays()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        return cls(arrays["weights"], arrays["gate"].item(), Reranker.from_arrays(arrays))


@dataclass(frozen=True)
class StructuredModel:
    classes: Mapping[int, ClassModel]  # by class id; a class with no training object is left out
    search: Search

    def detect(self, features: FeatureMap, window: Window) -> Detections:
        """The objects in one window, in the picture's pixels."""
        if not self.classes:
            return Detections.empty()
        maps = weight_maps(features, np.stack([model.weights for model in self.classes.values()]))
        counts = features.counts()
        found = []
        for (class_id, model), weight_map in zip(self.classes.items(), maps, strict=True):
            if weight_map.max() >= model.gate:
                boxes, _ = propose(weight_map, self.search)
                described = describe_boxes(model.reranker.support, counts, weight_map, boxes)
                confidence = model.reranker.confidence(described)
                found.append((boxes, confidence, np.full(len(boxes), class_id, np.int64)))
        if not found:
            return Detections.empty()
        boxes, confidence, class_ids = map(np.concatenate, zip(*found, strict=True))
        xyxy = window.to_pixels(boxes / features.grid.corner)
        candidates = Detections(xyxy, confidence.astype(np.float32), class_ids)
        return _merge(candidates[confidence >= MIN_CONFIDENCE])

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Everything that `from_arrays` needs, as plain arrays that safetensors can hold."""
        arrays = {f"search/{name}": np.array(value) for name, value in vars(self.search).items()}
        for class_id, model in self.classes.items():
            arrays |= {f"{class_id}/{name}": array for name, array in model.arrays().items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        groups: dict[str, dict[str, NDArray[Any]]] = {}
        for path, array in arrays.items():
            group, _, name = path.partition("/")
            groups.setdefault(group, {})[name] = array
        search = {name: array.tolist() for name, array in groups.pop("search").items()}
        return cls(
            {int(key): ClassModel.from_arrays(groups[key]) for key in sorted(groups, key=int)},
            Search(levels=tuple(search.pop("levels")), **search),
        )


def _merge(found: Detections) -> Detections:
    """Suppress duplicates, but let them vote on the box that stays, freeing it from the grid."""
    kept = found[batched_nms(found.xyxy, found.confidence, found.class_id, NMS_IOU)]
    alike = pairwise_iou(kept.xyxy, found.xyxy) > VOTING_IOU
    votes = (alike & (kept.class_id[:, None] == found.class_id)) * found.confidence.astype(float)
    xyxy = votes @ found.xyxy / votes.sum(axis=1, keepdims=True)
    return Detections(xyxy.astype(np.float32), kept.confidence, kept.class_id)
