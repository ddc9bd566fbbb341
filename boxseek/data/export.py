"""Predictions as label files, to correct in a labelling tool or to score with COCO's own."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from boxseek.common.detections import Detections
from boxseek.common.errors import DataError
from boxseek.common.files import write_atomically
from boxseek.data.dataset import class_key
from boxseek.data.formats import coco, voc, yolo
from boxseek.data.labels import Label
from boxseek.data.layout import absolute
from boxseek.data.problems import some
from boxseek.data.results import ImageFinder, to_records

ExportFormat = Literal["coco", "voc", "yolo"]


@dataclass(frozen=True)
class Prediction:
    image: Path
    size: tuple[int, int]  # the upright (width, height)
    detections: Detections


def export(
    predictions: Sequence[Prediction],
    classes: Sequence[str],
    folder: Path,
    format: ExportFormat,
    *,
    overwrite: bool = False,
    ids_from: Path | None = None,
) -> list[Path]:
    """Write label files under `folder`, and return their paths.

    Without `overwrite`, nothing is written if any of them exists with other contents.
    `ids_from` is a COCO file whose image and category ids the COCO results should use.
    """
    predictions = list({absolute(one.image): one for one in predictions}.values())
    match format:
        case "coco":
            files = _coco_files(predictions, classes, ids_from)
        case "voc":
            files = _voc_files(predictions, classes)
        case "yolo":
            files = _yolo_files(predictions, classes)
    targets = {folder / name: content for name, content in files.items()}
    try:
        taken = [p for p, content in targets.items() if p.exists() and p.read_bytes() != content]
        if taken and not overwrite:
            raise DataError(
                f"Label files are already there, so nothing was written: {some(taken)}. "
                "Choose another folder, or remove them."
            )
        for path, content in targets.items():
            write_atomically(path, content, durable=False)
    except OSError as error:
        raise DataError(f"{error.filename}: can't be written ({error.strerror}).") from error
    return list(targets)


def output_names(images: Sequence[Path], suffix: str, *, reserved: str = "") -> list[Path]:
    """A relative path for each image's output, and never one for two images.

    Subfolders are kept. Where `a.jpg` lies beside `a.png`, they get `a.jpg.xml` and `a.png.xml`.
    """
    relative = _relative_paths(images)
    names = [path.with_suffix(suffix) for path in relative]
    crowded = Counter(str(name).casefold() for name in names)
    for index, (path, name) in enumerate(zip(relative, names, strict=True)):
        if crowded[str(name).casefold()] > 1 or name.name == reserved:
            names[index] = path.with_name(path.name + suffix)
    if clashes := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"Two images would both be written to {some(clashes)}. Rename one.")
    return names


def _relative_paths(images: Sequence[Path]) -> list[Path]:
    paths = [absolute(image) for image in images]
    top = os.path.commonpath([path.parent for path in paths]) if paths else ""
    return [path.relative_to(top) for path in paths]


def _labels(found: Detections, classes: Sequence[str]) -> list[Label]:
    boxes = found.xyxy.tolist()
    return [Label(classes[i], tuple(box)) for i, box in zip(found.class_id, boxes, strict=True)]


def _voc_files(predictions: Sequence[Prediction], classes: Sequence[str]) -> dict[Path, bytes]:
    names = output_names([one.image for one in predictions], ".xml")
    return {
        name: voc.to_xml(one.image.name, one.size, _labels(one.detections, classes))
        for name, one in zip(names, predictions, strict=True)
    }


def _yolo_files(predictions: Sequence[Prediction], classes: Sequence[str]) -> dict[Path, bytes]:
    names = output_names([one.image for one in predictions], ".txt", reserved=yolo.NAMES_FILE)
    ids = {name: index for index, name in enumerate(classes)}
    files = {
        name: yolo.to_text(one.size, _labels(one.detections, classes), ids)
        for name, one in zip(names, predictions, strict=True)
    }
    # LabelImg looks for the list in each folder of labels.
    listing = "".join(f"{' '.join(name.splitlines())}\n" for name in classes).encode()
    return files | {name.with_name(yolo.NAMES_FILE): listing for name in names}


def _coco_files(
    predictions: Sequence[Prediction], classes: Sequence[str], ids_from: Path | None
) -> dict[Path, bytes]:
    """COCO's evaluator reads a list of results; labelling tools import a whole data set."""
    image_ids: list[Any] = list(range(1, len(predictions) + 1))
    category_ids: Mapping[str, Any] = {name: index for index, name in enumerate(classes, start=1)}
    if ids_from is not None:
        image_ids, category_ids = _ids_in(ids_from, predictions, classes)

    images, results, annotations = [], [], []
    names = _relative_paths([one.image for one in predictions])
    for one, image_id, name in zip(predictions, image_ids, names, strict=True):
        size = {"width": one.size[0], "height": one.size[1]}
        images.append({"id": image_id, "file_name": name.as_posix(), **size})
        for record in to_records(one.image, one.detections, classes):
            x1, y1, x2, y2 = record["xyxy"]
            width, height = round(x2 - x1, 4), round(y2 - y1, 4)
            entry = {
                "image_id": image_id,
                "category_id": category_ids[record["class"]],
                "bbox": [x1, y1, width, height],
                "score": record["confidence"],
            }
            # The names let `evaluate --detections` read the results with no table of ids.
            results.append(entry | {"image": record["image"], "class": record["class"]})
            annotations.append(entry | {"id": len(results), "area": width * height, "iscrowd": 0})
    categories = [{"id": id_, "name": name} for name, id_ in category_ids.items()]
    whole = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    return {
        Path("results.json"): json.dumps(results).encode(),
        Path("annotations.json"): json.dumps(whole).encode(),
    }


def _ids_in(
    file: Path, predictions: Sequence[Prediction], classes: Sequence[str]
) -> tuple[list[Any], dict[str, Any]]:
    document = coco.read_document(file)
    entries = list(document.images.values())
    finder = ImageFinder(Path(str(entry["file_name"]).replace("\\", "/")) for entry in entries)
    found = {one.image: finder.find(str(one.image)) for one in predictions}
    ids = {class_key(str(entry["name"])): entry["id"] for entry in document.categories.values()}
    missing = [str(image) for image, index in found.items() if index is None]
    if missing := missing + [repr(name) for name in classes if class_key(name) not in ids]:
        raise DataError(f"{file}: has no id for {some(missing)}. Give the file that lists them.")
    image_ids = [entries[index]["id"] for index in found.values() if index is not None]
    return image_ids, {name: ids[class_key(name)] for name in classes}
