"""Predictions as JSON records, and back."""

import filecmp
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boxseek.common.detections import Detections
from boxseek.common.errors import DataError
from boxseek.data.dataset import Dataset, class_key
from boxseek.data.layout import shared_start
from boxseek.data.naming import stem_key
from boxseek.data.parsing import read_json, to_number
from boxseek.data.problems import some

_RECORD = '{"image": path, "class": name, "confidence": number, "xyxy": [x1, y1, x2, y2]}'


def to_records(
    path: str | Path, detections: Detections, classes: Sequence[str]
) -> list[dict[str, Any]]:
    """One image's part of what `boxseek predict --json` prints."""
    # Through text, each float32 gets the shortest decimal that reads back as the same number.
    boxes = detections.xyxy.astype(str).astype(float).tolist()
    confidences = detections.confidence.astype(str).astype(float).tolist()
    return [
        {"image": str(path), "class": classes[class_id], "confidence": confidence, "xyxy": box}
        for class_id, confidence, box in zip(detections.class_id, confidences, boxes, strict=True)
    ]


def read_detections(
    file: str | Path, dataset: Dataset, *, warn: Callable[[str], None] | None = None
) -> list[Detections]:
    """Read such records, as one `Detections` for each image of `dataset`.

    Images and classes that match nothing are an error. With `warn`, they are named to it and
    left out instead, unless nothing at all would be left.
    """
    file = Path(file)
    records = read_json(file)
    if not isinstance(records, list):
        raise DataError(f"{file}: must hold a list of {_RECORD}, as `predict --json` prints.")
    parsed = [_parse(file, number, record) for number, record in enumerate(records, start=1)]

    finder = ImageFinder(sample.path for sample in dataset)
    images = {name: finder.find(name) for name in dict.fromkeys(image for image, _, _ in parsed)}
    ids = {class_key(name): index for index, name in enumerate(dataset.classes)}
    classes = {name: ids.get(class_key(name)) for _, name, _ in parsed}
    rows: list[list[list[float]]] = [[] for _ in dataset]
    for image, name, numbers in parsed:
        if (index := images[image]) is not None and (class_id := classes[name]) is not None:
            rows[index].append([*numbers, class_id])

    nothing_left = bool(parsed) and not any(rows)
    strays = [
        repr(name)
        for name, index in images.items()
        if index is None and (nothing_left or not finder.is_neighbour(name))
    ]
    complaints = [f"These images are not in {dataset.split}: {some(strays)}."] if strays else []
    if unknown := [repr(name) for name, class_id in classes.items() if class_id is None]:
        complaints.append(f"These classes are not among {some(dataset.classes)}: {some(unknown)}.")
    if complaints and (warn is None or nothing_left):
        raise DataError(f"{file}: {' '.join(complaints)} Check the split, the paths and the names.")
    if complaints and warn is not None:
        warn(f"{file}: {' '.join(complaints)} Their detections are left out.")
    return [_detections(image_rows) for image_rows in rows]


class ImageFinder:
    """Which of some images a path means, though it may come from another folder or machine."""

    def __init__(self, images: Iterable[Path]) -> None:
        self._images = list(images)
        self._folders = {folder.resolve() for folder in {image.parent for image in self._images}}
        self._by_stem = defaultdict(list)
        for index, image in enumerate(self._images):
            self._by_stem[stem_key(image.name)].append(index)

    def find(self, name: str) -> int | None:
        """The index of the image whose path ends most like `name`. A tie is an error."""
        path = Path(name.replace("\\", "/"))
        candidates = {i: self._images[i] for i in self._by_stem.get(stem_key(path.name), ())}
        if candidates and path.is_file():
            # `train/1.jpg` is not `test/1.jpg`: a file that is at hand must be the same picture.
            present = {i: image for i, image in candidates.items() if image.is_file()}
            same = {i: image for i, image in present.items() if image.samefile(path)}
            copies = (pair for pair in present.items() if filecmp.cmp(pair[1], path, shallow=False))
            candidates = same or (dict(copies) if present else candidates)
        ranks = {
            i: (shared_start(image.parts[-2::-1], path.parts[-2::-1]), image.name == path.name)
            for i, image in candidates.items()
        }
        top = max(ranks.values(), default=None)
        best = [index for index, rank in ranks.items() if rank == top]
        if len(best) > 1:
            options = some([candidates[index] for index in best])
            raise DataError(f"{name!r} could be any of {options}. Give more of its path.")
        return next(iter(best), None)

    def is_neighbour(self, name: str) -> bool:
        """Whether it is another file in the images' folders, as those of other splits often are."""
        try:
            return Path(name).is_file() and Path(name).parent.resolve() in self._folders
        except OSError:  # too long to be a path
            return False


def _parse(file: Path, number: int, record: object) -> tuple[str, str, list[float]]:
    """The image, the class, and the box followed by the confidence."""
    match record:
        case {"xyxy": [_, _, _, _] as box, "confidence": confidence}:
            numbers = [to_number(value) for value in (*box, confidence)]
        case {"bbox": [_, _, _, _] as box, "score": confidence}:  # our COCO results
            x, y, width, height = (to_number(value) for value in box)
            numbers = [x, y, x + width, y + height, to_number(confidence)]
        case _:
            numbers = [math.nan]
    match record:
        case {"image": str(image), "class": str() | int() as name} if all(
            map(math.isfinite, numbers)
        ):
            if numbers[2] < numbers[0] or numbers[3] < numbers[1]:
                raise DataError(f"{file}: detection {number} has x2 < x1 or y2 < y1. Give corners.")
            return image, str(name), numbers
    raise DataError(f"{file}: detection {number} is not {_RECORD}.")


def _detections(rows: list[list[float]]) -> Detections:
    table = np.array(rows, np.float32).reshape(-1, 6)
    table = table[np.argsort(-table[:, 4], kind="stable")]
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64))
