"""`boxseek.Detector`: a trained model, ready to find objects."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import NDArray

from boxseek.api.pictures import Picture, open_picture
from boxseek.common.detections import Detections
from boxseek.common.environment import environment, patient_threads
from boxseek.common.errors import ConfigError, DataError, DeviceError, ModelError
from boxseek.common.windows import Window
from boxseek.compute.batching import batches_by_shape
from boxseek.compute.target import Precision, Target
from boxseek.compute.threads import map_on_cores
from boxseek.data.dataset import class_key
from boxseek.data.problems import some
from boxseek.methods import method_for
from boxseek.methods.protocol import Pipeline
from boxseek.runs.model import PACKAGED_MODEL, Card, StoredModel

GPU_BATCH = 128
Classes = str | Iterable[str] | None


class Seen(NamedTuple):
    size: tuple[int, int]  # the upright (width, height)
    detections: Detections


class Detector:
    """Finds objects in pictures.

    found = Detector.load("run").predict("photo.jpg")
    found.xyxy, found.confidence, found.class_id, found.trajectories
    """

    def __init__(self, pipeline: Pipeline, card: Card, batch: int) -> None:
        self.pipeline = pipeline
        self.card, self._batch = card, batch
        self.classes = card.classes
        self.confidence = card.confidence  # what `predict` keeps, unless told otherwise

    @classmethod
    def load(
        cls,
        model: str | Path | None = None,
        *,
        device: str = "auto",
        precision: Precision = "auto",
        backbone: str | Path | None = None,
    ) -> Self:
        """Load a run's folder or its `model/`. Left out, it is the VOC model in the package.

        `backbone` is a folder with the backbone's weights, for a machine with no network.
        """
        path = PACKAGED_MODEL if model is None else Path(model)
        stored, target = StoredModel.load(path), Target(str(device), precision)
        try:
            with environment(patient_threads()):  # this may be where torch is first imported
                pipeline = method_for(stored.card.config).load_pipeline(stored, target, backbone)
        except (RuntimeError, KeyError) as error:
            import torch

            reason = " ".join(str(error).split())[:300]
            if isinstance(error, torch.OutOfMemoryError | torch.AcceleratorError):
                raise DeviceError(
                    f"The model can't be put on {target.device} ({reason}). Free the GPU's memory, "
                    "or pass --device cpu."
                ) from error
            raise ModelError(f"{path}: the weights don't fit model.json ({reason}).") from error
        return cls(pipeline, stored.card, 1 if target.is_cpu else GPU_BATCH)

    @overload
    def predict(
        self, image: Picture, confidence: float | None = None, *, classes: Classes = None
    ) -> Detections: ...

    @overload
    def predict(
        self,
        image: list[Picture] | tuple[Picture, ...],
        confidence: float | None = None,
        *,
        classes: Classes = None,
    ) -> list[Detections]: ...

    def predict(
        self,
        image: Picture | list[Picture] | tuple[Picture, ...],
        confidence: float | None = None,
        *,
        classes: Classes = None,
    ) -> Detections | list[Detections]:
        """The objects in one picture, or in each of a list, which uses every core.

        A picture is a path, a PIL image, or an RGB array or tensor: uint8, or floats from 0 to 1.
        With `classes`, only objects of those names are returned.
        """
        if not isinstance(image, list | tuple):
            wanted = self._wanted(confidence, classes)
            return self._detect([self._prepare(image)], wanted)[0].detections
        found = []
        for outcome in self.stream(image, confidence, classes=classes):
            if isinstance(outcome, DataError):
                raise outcome
            found.append(outcome.detections)
        return found

    def stream(
        self, images: Iterable[Picture], confidence: float | None = None, *, classes: Classes = None
    ) -> Iterator[Seen | DataError]:
        """Like `predict`, but as they are done, and a bad picture yields its error and no more."""
        wanted = self._wanted(confidence, classes)

        def prepare(image: Picture) -> _Prepared | DataError:
            try:
                return self._prepare(image)
            except DataError as error:
                return error

        def detect(batch: list[_Prepared | DataError]) -> list[Seen | DataError]:
            good = [one for one in batch if not isinstance(one, DataError)]
            seen = iter(self._detect(good, wanted) if good else ())
            return [one if isinstance(one, DataError) else next(seen) for one in batch]

        if self._batch > 1:
            prepared = map_on_cores(prepare, images, ahead=2 * self._batch)
            batches = map(detect, iter(lambda: list(itertools.islice(prepared, self._batch)), []))
            return itertools.chain.from_iterable(batches)
        return map_on_cores(lambda image: detect([prepare(image)])[0], images)

    def _wanted(self, confidence: float | None, classes: Classes) -> _Wanted:
        if confidence is not None and not 0 <= confidence <= 1:
            raise ConfigError(f"The confidence runs from 0 to 1, so it can't be {confidence}.")
        ids = {class_key(name): index for index, name in enumerate(self.classes)}
        names = [classes] if isinstance(classes, str) else list(classes or ())
        if unknown := [repr(name) for name in names if class_key(name) not in ids]:
            raise ConfigError(
                f"The model has no class {some(unknown)}. Choose from {some(self.classes, 100)}."
            )
        class_ids = None if classes is None else [ids[class_key(name)] for name in names]
        return _Wanted(self.confidence if confidence is None else confidence, class_ids)

    def _prepare(self, image: Picture) -> _Prepared:
        try:
            picture, size = open_picture(image, at_least=self.pipeline.size)
            return _Prepared(self.pipeline.prepare(picture, Window.whole(size)), Window.whole(size))
        except MemoryError:
            name = image if isinstance(image, str | Path) else "A picture"
            raise DataError(f"{name}: is too large for the free memory. Shrink it.") from None

    def _detect(self, batch: list[_Prepared], wanted: _Wanted) -> list[Seen]:
        found: dict[int, Detections] = {}
        for rows in batches_by_shape((one.input.shape for one in batch), len(batch)):
            inputs, windows = zip(*(batch[row] for row in rows), strict=True)
            found.update(
                zip(rows, self.pipeline.detect(inputs, windows, wanted.confidence), strict=True)
            )
        if wanted.class_ids is not None:
            found = {
                row: one[np.isin(one.class_id, wanted.class_ids)] for row, one in found.items()
            }
        return [Seen(one.window.picture, found[row]) for row, one in enumerate(batch)]


class _Wanted(NamedTuple):
    confidence: float
    class_ids: list[int] | None


class _Prepared(NamedTuple):
    input: NDArray[Any]
    window: Window
