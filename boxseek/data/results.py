"""Predictions as JSON records, and back."""

import filecmp
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from boxseek.common.detections import Detections
from boxseek.common.errors import DataError
from boxseek.common.video import Frame, is_video
from boxseek.data.dataset import Dataset, class_key
from boxseek.data.formats import coco
from boxseek.data.labels import LARGEST_FRACTION, Label
from boxseek.data.layout import Layout, absolute, shared_start
from boxseek.data.naming import split_in, stem_key
from boxseek.data.parsing import read_json, to_number
from boxseek.data.problems import some

_RECORD = '{"image": path, "class": name, "confidence": number, "xyxy": [x1, y1, x2, y2]}'
_COCO_RECORD = '{"image_id": id, "category_id": id, "score": number, "bbox": [x, y, w, h]}'


@dataclass(frozen=True)
class Prediction:
    """What was found in one image file, or in one frame of a video file."""

    image: Path
    size: tuple[int, int]  # the upright (width, height)
    detections: Detections
    # Those under the threshold, which AP counts.
    faint: Detections = field(default_factory=Detections.empty)
    frame: Frame | None = None

    def records(self, classes: Sequence[str]) -> list[dict[str, Any]]:
        when = {"frame": self.frame.number, "seconds": self.frame.seconds} if self.frame else {}
        return [record | when for record in to_records(self.image, self.detections, classes)]

    def labels(self, classes: Sequence[str]) -> list[Label]:
        pairs = zip(self.detections.class_id, self.detections.xyxy.tolist(), strict=True)
        return [Label(classes[class_id], tuple(box)) for class_id, box in pairs]


class _Id(NamedTuple):
    """An image's or a category's id in a COCO file, as text, since tools mix 7 and "7"."""

    key: str

    def __repr__(self) -> str:
        return f"id {self.key}"


class _Record(NamedTuple):
    image: str | _Id
    category: str | _Id
    numbers: list[float]  # x1, y1, x2, y2 and the confidence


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
    file: str | Path,
    dataset: Dataset,
    *,
    warn: Callable[[str], None] | None = None,
    data: str | Path | None = None,
) -> list[Detections]:
    """Read such records, or COCO results, as one `Detections` for each image of `dataset`.

    COCO's ids are looked up in the COCO file at or under `data`, the data set's path.
    Images and classes that match nothing are an error. With `warn`, they are named to it and
    left out instead, unless nothing at all would be left.
    """
    file = Path(file)
    records = _without_videos(file, _read_records(file), warn)
    finder = ImageFinder(sample.path for sample in dataset)
    ids = {class_key(name): index for index, name in enumerate(dataset.classes)}
    # An id that the COCO file lists has an entry, which is None outside this split.
    by_id: dict[_Id, int | None] = {}
    names: dict[_Id, str] = {}
    if any(isinstance(record.image, _Id) for record in records):
        document = coco.read_document(labels := _coco_file(file, dataset, data))
        keys = coco_image_keys(labels, document, [sample.path for sample in dataset])
        by_id = dict.fromkeys(map(_Id, document.images))
        by_id |= {_Id(key): index for index, key in enumerate(keys)}
        names = {_Id(key): str(entry["name"]) for key, entry in document.categories.items()}

    images = {
        image: finder.find(image) if isinstance(image, str) else by_id.get(image)
        for image in dict.fromkeys(record.image for record in records)
    }
    rows: list[list[list[float]]] = [[] for _ in dataset]
    unknown: dict[str, None] = {}
    for image, category, numbers in records:
        name = names.get(category, category) if isinstance(category, _Id) else category
        if isinstance(name, _Id) or (class_id := ids.get(class_key(name))) is None:
            unknown[repr(name)] = None
        elif (index := images[image]) is not None:
            rows[index].append([*numbers, class_id])

    def of_another_split(image: str | _Id) -> bool:
        return finder.is_neighbour(image) if isinstance(image, str) else image in by_id

    nothing_left = bool(records) and not any(rows)
    strays = [
        repr(image)
        for image, index in images.items()
        if index is None and (nothing_left or not of_another_split(image))
    ]
    complaints = [f"These images are not in {dataset.split}: {some(strays)}."] if strays else []
    if unknown:
        complaints.append(
            f"These classes are not among {some(dataset.classes)}: {some([*unknown])}."
        )
    # Ids mean nothing without their file, so one that it lacks puts all the others in doubt.
    wrong_file = any(
        isinstance(image, _Id) and (image not in by_id or category not in names)
        for image, category, _ in records
    )
    if complaints and (warn is None or nothing_left or wrong_file):
        remedy = (
            "Give the COCO file that the ids are from"
            if wrong_file
            else "Check the split and the names"
        )
        raise DataError(f"{file}: {' '.join(complaints)} {remedy}.")
    if complaints and warn is not None:
        warn(f"{file}: {' '.join(complaints)} Their detections are left out.")
    return [_detections(image_rows) for image_rows in rows]


def coco_image_keys(file: Path, document: coco.Document, images: Sequence[Path]) -> list[str]:
    """Each image's key in `document.images`. Raises DataError unless each has its own."""
    listed = [(key, str(entry["file_name"])) for key, entry in document.images.items()]
    # Label Studio writes the image's URL.
    listed += [(key, unquote(name)) for key, name in listed if unquote(name) != name]
    finder = ImageFinder(Path(name.replace("\\", "/")) for _, name in listed)
    found = {image: finder.find(str(image)) for image in images}
    keys = {image: listed[index][0] for image, index in found.items() if index is not None}
    uses = Counter(keys.values())
    if unclear := [image for image in images if image not in keys or uses[keys[image]] > 1]:
        raise DataError(
            f"{file}: has no id of their own for {some(unclear)}. Give the file that lists them."
        )
    return [keys[image] for image in images]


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


def _read_records(file: Path) -> list[_Record]:
    content = read_json(file)
    if not isinstance(content, list):
        raise DataError(f"{file}: must hold a list of {_RECORD}, or of {_COCO_RECORD}.")
    records = [_parse(file, number, record) for number, record in enumerate(content, start=1)]
    if records and all(max(record.numbers[:4]) <= LARGEST_FRACTION for record in records):
        raise DataError(
            f"{file}: its boxes seem to be fractions, since no corner is over {LARGEST_FRACTION}. "
            "Multiply them by each image's width and height, to give pixels."
        )
    return records


def _without_videos(
    file: Path, records: list[_Record], warn: Callable[[str], None] | None
) -> list[_Record]:
    """Images are matched by stem, so the frames of `a.mov` would be scored as `a.jpg`."""
    images = dict.fromkeys(record.image for record in records)
    if videos := {name for name in images if isinstance(name, str) and is_video(Path(name))}:
        complaint = f"{file}: only pictures can be scored, not videos: {some(sorted(videos))}."
        if warn is None or len(videos) == len(images):
            raise DataError(f"{complaint} Run predict on the data set's pictures.")
        warn(f"{complaint} Their detections are left out.")
    return [record for record in records if record.image not in videos]


def _parse(file: Path, number: int, record: object) -> _Record:
    match record:
        case {"xyxy": [_, _, _, _] as box, "confidence": confidence}:
            numbers = [to_number(value) for value in (*box, confidence)]
        case {"bbox": [_, _, _, _] as box, "score": confidence}:
            x, y, width, height = (to_number(value) for value in box)
            numbers = [x, y, x + width, y + height, to_number(confidence)]
        case _:
            numbers = [math.nan]
    if all(map(math.isfinite, numbers)):
        if numbers[2] < numbers[0] or numbers[3] < numbers[1]:
            raise DataError(f"{file}: detection {number} has a negative width or height.")
        match record:
            case {"image": str(image), "class": str() | int() as name}:
                return _Record(image, str(name), numbers)
            case {"image_id": image_id, "category_id": category_id}:
                return _Record(_as_id(image_id), _as_id(category_id), numbers)
    raise DataError(f"{file}: detection {number} is neither {_RECORD} nor {_COCO_RECORD}.")


def _as_id(value: object) -> _Id:
    return _Id(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def _coco_file(file: Path, dataset: Dataset, data: str | Path | None) -> Path:
    """The COCO file of the split. Each split's file may number its images from the start."""
    files = []
    if data is not None and (path := absolute(Path(data).expanduser())).exists():
        layout = Layout(path)
        files = coco.find(layout)
        splits = {one: split_in(one.stem) or layout.split_of(one.parent) for one in files}
        files = [one for one in files if splits[one] == dataset.split] or files
    if len(files) != 1:
        found = f"it could be any of {some(files)}" if files else "the data set has none"
        raise DataError(
            f"{file}: names images and classes by their ids in a COCO file, and {found}. "
            "Give that file as the data set."
        )
    return files[0]


def _detections(rows: list[list[float]]) -> Detections:
    table = np.array(rows, np.float32).reshape(-1, 6)
    table = table[np.argsort(-table[:, 4], kind="stable")]
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64))
