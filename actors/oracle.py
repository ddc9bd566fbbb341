"""The role that searches images by branch and bound, for the structured SVM."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from boxseek.common.detections import Detections
from boxseek.common.windows import Window
from boxseek.config.schema import Config
from boxseek.data.dataset import Dataset
from boxseek.methods.structured.binary import train_binary
from boxseek.methods.structured.corpus import Corpus, labelled
from boxseek.methods.structured.model import ClassModel, StructuredModel
from boxseek.methods.structured.oracle import Constraints, most_violated
from boxseek.methods.structured.recipes import finish_class, recipe_for
from boxseek.methods.structured.selection import train_with_best_c


class Oracle:
    """Holds every training image and no state, so any oracle can take any job."""

    def __init__(self, config: Config, corpus: Corpus, dataset: Dataset) -> None:
        self._config, self._images = config, labelled(corpus, dataset.samples)

    def most_violated(
        self, rows: Sequence[int], class_id: int, weights: NDArray[np.float64]
    ) -> Constraints:
        images = (self._images[row] for row in rows)
        return most_violated(images, class_id, weights, self._config.structured.absent_share)

    def train_baseline(self, class_id: int) -> NDArray[np.float64]:
        settings, seed = self._config.structured, self._config.seed
        return train_with_best_c(
            self._images,
            class_id,
            lambda images, c_values: train_binary(
                images, class_id, c_values, settings.negatives, seed
            ),
            settings.binary_c,
            settings.folds,
            seed,
        )

    def finish(self, class_id: int, weights: NDArray[np.float64]) -> ClassModel:
        recipe = recipe_for(self._config.structured)
        return finish_class(self._images, class_id, weights, recipe, self._config.seed)


class SvmEvaluator:
    """Runs finished models on the held-out images."""

    def __init__(
        self, models: Mapping[str, StructuredModel], corpus: Corpus, dataset: Dataset
    ) -> None:
        self._models, self._corpus, self._dataset = models, corpus, dataset

    def detect(self, rows: Sequence[int]) -> list[dict[str, Detections]]:
        images = ((self._corpus[row], self._dataset[row]) for row in rows)
        return [
            {
                name: m.detect(features, Window.whole((s.width, s.height)))
                for name, m in self._models.items()
            }
            for features, s in images
        ]
