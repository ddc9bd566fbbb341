"""A stored structured SVM, from pixels to detections."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from boxseek.common.detections import Detections
from boxseek.common.images import square_pixels
from boxseek.methods.structured.corpus import Corpus, DenseCorpus, WordCorpus
from boxseek.methods.structured.model import StructuredModel
from boxseek.methods.structured.words import LONGEST_SIDE, assign_words, describe
from boxseek.runs.model import StoredModel
from boxseek.vision.mapper import Mapper


class StructuredPipeline:
    """Works on the neck's maps, or on visual words if there is no mapper."""

    def __init__(self, model: StoredModel, mapper: Mapper | None) -> None:
        self._settings, self._mapper = model.card.config.structured, mapper
        self.size = model.card.config.backbone.size if mapper else LONGEST_SIDE
        self._arrays = {
            part: {name: value.numpy() for name, value in tensors.items()}
            for part, tensors in model.parts.items()
        }
        self.model = StructuredModel.from_arrays(self._arrays["svm"])
        self.binary_weights = self._arrays.get("binary", {})  # by class id, for the report

    def prepare(self, picture: Image.Image) -> Any:
        if self._mapper:
            return square_pixels(picture, self.size)
        codebook = self._arrays["features"]["codebook"]
        return assign_words(describe(np.asarray(picture)), codebook, self._settings.grid)

    def features(self, inputs: Sequence[Any]) -> Corpus:
        if self._mapper:
            maps = self._mapper.from_pixels(torch.from_numpy(np.stack(inputs))).cpu().numpy()
            return DenseCorpus(maps, self._arrays["features"]["moments"])
        return WordCorpus.of(inputs, self._settings.grid, self._settings.words)

    def detect(
        self, inputs: Sequence[Any], sizes: Sequence[tuple[int, int]], confidence: float
    ) -> list[Detections]:
        corpus = self.features(inputs)
        found = (self.model.detect(corpus[index], *size) for index, size in enumerate(sizes))
        return [one[one.confidence >= confidence] for one in found]
