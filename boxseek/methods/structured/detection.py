"""A stored structured SVM, from pixels to detections."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxseek.common.detections import Detections
from boxseek.common.windows import Window
from boxseek.compute.target import Target
from boxseek.methods.structured.corpus import Corpus, DenseCorpus, WordCorpus
from boxseek.methods.structured.model import StructuredModel
from boxseek.methods.structured.words import LONGEST_SIDE, assign_words, describe
from boxseek.runs.model import StoredModel
from boxseek.vision.mapper import Mapper
from boxseek.vision.maps import FeatureMaps


class StructuredPipeline:
    """Works on the neck's maps, or on visual words if there is no mapper."""

    def __init__(self, model: StoredModel, mapper: Mapper | None) -> None:
        self._settings, self._mapper = model.card.config.structured, mapper
        self.size = model.card.config.backbone.size if mapper else LONGEST_SIDE
        self._arrays = model.arrays
        self.model = StructuredModel.from_arrays(self._arrays["svm"])
        self.binary_weights = self._arrays.get("binary", {})  # by class id, for the report

    def prepare(self, picture: Image.Image, window: Window) -> NDArray[Any]:
        if self._mapper:
            return self._mapper.prepare(picture, window)
        codebook = self._arrays["features"]["codebook"]
        return assign_words(describe(np.asarray(picture)), codebook, self._settings.grid)

    def features(self, inputs: Sequence[Any]) -> Corpus:
        if self._mapper:
            made = self._mapper(inputs)
            maps = FeatureMaps(made.cells.cpu().numpy(), made.grids.cpu().numpy())
            return DenseCorpus(maps, self._arrays["features"]["moments"])
        return WordCorpus.of(inputs, self._settings.grid, self._settings.words)

    def detect(
        self, inputs: Sequence[Any], windows: Sequence[Window], confidence: float
    ) -> list[Detections]:
        corpus = self.features(inputs)
        found = (self.model.detect(corpus[index], window) for index, window in enumerate(windows))
        return [one[one.confidence >= confidence] for one in found]


def load_pipeline(
    model: StoredModel, target: Target, backbone: str | Path | None
) -> StructuredPipeline:
    mapper = Mapper(model, target, backbone) if model.card.config.uses_neck else None
    return StructuredPipeline(model, mapper)
