"""COCO's JSON: one file a split, with boxes as left, top, width and height."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from boxseek.common.errors import DataError
from boxseek.data.labels import Annotations, ImageLabels, Label, Units
from boxseek.data.layout import Layout
from boxseek.data.pairing import Entry, assign_splits, pair
from boxseek.data.parsing import (
    Record,
    mentions,
    read_json,
    to_flag,
    to_number,
    to_numbers,
    to_records,
)
from boxseek.data.problems import Fault, Problem
from boxseek.data.shapes import Corners, around_points, around_turned

NAME = "COCO JSON"
_SECTIONS = ("images", "annotations", "categories")
_OTHER_TASKS = ("captions_", "stuff_", "panoptic_", "image_info_")
_KEYPOINTS = "person_keypoints_"  # has boxes too, which `instances_` repeats


@dataclass(frozen=True)
class Document:
    """A COCO file. Entries are keyed by their ids as text, since tools mix 7 and "7"."""

    images: dict[str, Record]
    categories: dict[str, Record]
    annotations: list[Record]


def find(layout: Layout) -> list[Path]:
    files = layout.files(".json")
    if layout.path in files:
        return [file for file in files if _is_coco(file)]
    sections = r'"(images|annotations|categories|info|licenses)"'
    files = [f for f in files if not f.name.startswith(_OTHER_TASKS) and mentions(f, sections)]
    usual = [file for file in files if not file.name.startswith(_KEYPOINTS) and _is_coco(file)]
    return usual or [file for file in files if file.name.startswith(_KEYPOINTS) and _is_coco(file)]


def read(layout: Layout, files: list[Path]) -> Annotations:
    entries: list[Entry] = []
    problems: list[Problem] = []
    categories: list[tuple[str, str]] = []
    for file in files:
        document = read_document(file)
        entries += _entries(file, document, problems)
        categories += [(key, str(entry["name"])) for key, entry in document.categories.items()]
    found = pair(layout, entries)
    found.problems += problems
    for key, name in categories:
        found.class_order.append(name)
        if key.isdecimal():
            found.declared_classes.setdefault(int(key), name)
    return assign_splits(layout, found)


def read_document(file: Path) -> Document:
    content = read_json(file)
    if not isinstance(content, dict):
        raise DataError(f"{file}: is not a COCO data set, which has {', '.join(_SECTIONS)}.")
    return Document(
        images=_by_id(file, content, "images", "file_name"),
        categories=_by_id(file, content, "categories", "name"),
        annotations=to_records(file, "annotations", content.get("annotations", [])),
    )


def _is_coco(file: Path) -> bool:
    try:
        content = read_json(file)
    except DataError:
        return True  # so that reading reports the damage, and no split goes missing in silence
    return isinstance(content, dict) and all(
        isinstance(content.get(section), list) for section in ("images", "annotations")
    )


def _by_id(file: Path, content: Record, section: str, required: str) -> dict[str, Record]:
    by_id: dict[str, Record] = {}
    for number, entry in enumerate(to_records(file, section, content.get(section)), start=1):
        for key in ("id", required):
            if entry.get(key) is None:
                raise DataError(f'{file}: entry {number} of "{section}" has no "{key}".')
        if by_id.setdefault(_id(entry["id"]), entry)[required] != entry[required]:
            raise DataError(f'{file}: two "{section}" have the id {entry["id"]}. Renumber one.')
    return by_id


def _id(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _entries(file: Path, document: Document, problems: list[Problem]) -> Iterator[Entry]:
    objects: dict[str, list[Label]] = {image_id: [] for image_id in document.images}
    doubtful: set[str] = set()  # images that may own an annotation that can't be used
    strays = False
    for number, entry in enumerate(document.annotations, start=1):
        image_id, category_id = _id(entry.get("image_id")), _id(entry.get("category_id"))
        if image_id not in objects:
            detail = f"annotation {number} has the unknown image_id {image_id}."
            problems.append(Problem(Fault.BAD_BOX, file, detail))
            strays = True
        elif category_id not in document.categories:
            detail = f"annotation {number} has the unknown category_id {category_id}."
            problems.append(Problem(Fault.BAD_BOX, file, detail))
            doubtful.add(image_id)
        else:
            objects[image_id].append(_label(entry, str(document.categories[category_id]["name"])))

    for image_id, entry in document.images.items():
        name = str(entry["file_name"])
        if not objects[image_id] and (strays or image_id in doubtful):
            detail = f"{file.name} has annotations with unknown ids, which may be this image's."
            yield Entry(file, Problem(Fault.NO_USABLE_BOX, file.parent / name, detail), name)
        else:
            size = to_number(entry.get("width")), to_number(entry.get("height"))
            yield Entry(file, ImageLabels(file, objects[image_id], Units.PIXELS, size), name)


def _label(entry: Record, name: str) -> Label:
    # CVAT keeps its flags and the angle under "attributes".
    flags = entry | entry["attributes"] if isinstance(entry.get("attributes"), dict) else entry
    return Label(
        name,
        _corners(entry, to_number(flags.get("rotation") or 0)),
        difficult=to_flag(flags.get("difficult")) or to_flag(flags.get("ignore")),
        truncated=to_flag(flags.get("truncated")),
        occluded=to_flag(flags.get("occluded")),
        crowd=to_flag(flags.get("iscrowd")),
    )


def _corners(entry: Record, angle: float) -> Corners:
    match to_numbers(entry.get("bbox")):
        case [left, top, width, height] if width or height or not entry.get("segmentation"):
            return around_turned((left, top, left + width, top + height), angle)
        case [_, _, _, _, _, _, _, _] as points:
            return around_points(points)
    # A fifth number is an angle in no agreed unit, so the outline stands in there too.
    return around_points(to_numbers(entry.get("segmentation")))
