"""COCO's JSON: one file a split, with boxes as left, top, width and height."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from boxseek.common.errors import DataError
from boxseek.data.labels import Annotations, ImageLabels, Label, Units
from boxseek.data.layout import Layout, absolute
from boxseek.data.naming import split_in
from boxseek.data.pairing import assign_splits
from boxseek.data.parsing import mentions, read_json, to_flag, to_number
from boxseek.data.problems import Fault, Problem

NAME = "COCO JSON"
_SECTIONS = ("images", "annotations", "categories")
_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")

Entry = dict[str, Any]


@dataclass(frozen=True)
class Document:
    """A COCO file. Entries are keyed by their ids as text, since tools mix 7 and "7"."""

    images: dict[str, Entry]
    categories: dict[str, Entry]
    annotations: list[Entry]


def find(layout: Layout) -> list[Path]:
    files = layout.files(".json")
    if layout.path in files:
        return files
    return [file for file in files if not file.name.startswith(_OTHER_TASKS) and _is_coco(file)]


def read(layout: Layout, files: list[Path]) -> Annotations:
    found = Annotations()
    for file in files:
        document = read_document(file)
        found.class_order += [str(entry["name"]) for entry in document.categories.values()]
        split = split_in(file.stem) or layout.split_of(file.parent)
        objects = _objects_by_image(file, document, found.problems)
        for image_id, entry in document.images.items():
            name = str(entry["file_name"])
            if (image := _locate(layout, file, name)) is None:
                detail = f"{file.name} lists it, but it is not under {layout.root}."
                found.problems.append(Problem(Fault.MISSING_IMAGE, file.parent / name, detail))
                continue
            size = to_number(entry.get("width")), to_number(entry.get("height"))
            labels = ImageLabels(file, objects[image_id], Units.PIXELS, size)
            if (earlier := found.images.setdefault(image, labels)).objects != labels.objects:
                raise DataError(
                    f"{image}: is labelled twice and differently, in {earlier.file} and in {file}. "
                    "Keep one entry, or give the path of one file."
                )
            if split:
                found.splits.setdefault(split, set()).add(image)
    if not found.splits and layout.path.is_dir():
        assign_splits(layout, found)
    return found


def read_document(file: Path) -> Document:
    content = read_json(file)
    if not isinstance(content, dict):
        raise DataError(f"{file}: is not a COCO data set, which has {', '.join(_SECTIONS)}.")
    return Document(
        images=_by_id(file, content, "images", "file_name"),
        categories=_by_id(file, content, "categories", "name"),
        annotations=_entries(file, {"annotations": []} | content, "annotations"),
    )


def _is_coco(file: Path) -> bool:
    if not mentions(file, rb'"(images|annotations|categories|info|licenses)"'):
        return False
    try:
        content = read_json(file)
    except DataError:
        return True  # so that reading reports the damage, and no split goes missing in silence
    return isinstance(content, dict) and all(
        isinstance(content.get(section), list) for section in ("images", "annotations")
    )


def _entries(file: Path, content: Entry, section: str) -> list[Entry]:
    entries = content.get(section)
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise DataError(f'{file}: COCO JSON needs "{section}" to be a list of objects.')
    return entries


def _by_id(file: Path, content: Entry, section: str, required: str) -> dict[str, Entry]:
    by_id: dict[str, Entry] = {}
    for number, entry in enumerate(_entries(file, content, section), start=1):
        for key in ("id", required):
            if entry.get(key) is None:
                raise DataError(f'{file}: entry {number} of "{section}" has no "{key}".')
        if by_id.setdefault(_id(entry["id"]), entry)[required] != entry[required]:
            raise DataError(f'{file}: two "{section}" have the id {entry["id"]}. Renumber one.')
    return by_id


def _id(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _objects_by_image(
    file: Path, document: Document, problems: list[Problem]
) -> dict[str, list[Label]]:
    objects: dict[str, list[Label]] = {image_id: [] for image_id in document.images}
    for number, entry in enumerate(document.annotations, start=1):
        image_id, category_id = _id(entry.get("image_id")), _id(entry.get("category_id"))
        if image_id not in objects:
            detail = f"annotation {number} has the unknown image_id {image_id}."
            problems.append(Problem(Fault.BAD_BOX, file, detail))
        elif category_id not in document.categories:
            detail = f"annotation {number} has the unknown category_id {category_id}."
            problems.append(Problem(Fault.BAD_BOX, file, detail))
        else:
            objects[image_id].append(_label(entry, str(document.categories[category_id]["name"])))
    return objects


def _label(entry: Entry, name: str) -> Label:
    # CVAT keeps its flags under "attributes".
    flags = entry | entry["attributes"] if isinstance(entry.get("attributes"), dict) else entry
    return Label(
        name,
        _corners(entry),
        difficult=to_flag(flags.get("difficult")) or to_flag(flags.get("ignore")),
        truncated=to_flag(flags.get("truncated")),
        occluded=to_flag(flags.get("occluded")),
        crowd=to_flag(flags.get("iscrowd")),
    )


def _corners(entry: Entry) -> tuple[float, ...]:
    match entry:
        case {"bbox": [_, _, _, _] as box}:
            left, top, width, height = (to_number(value) for value in box)
            return left, top, left + width, top + height
        case {"segmentation": [[_, _, *_], *_] as polygons} if not entry.get("bbox"):
            values = [to_number(v) for part in polygons if isinstance(part, list) for v in part]
            return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    return (math.nan,) * 4


def _locate(layout: Layout, file: Path, name: str) -> Path | None:
    """Try where the usual layouts put the image, before searching by its name."""
    name, home = name.replace("\\", "/"), file.parent
    own = file.stem.removeprefix("instances_")
    splits = [top / middle / own for top in (home, layout.root) for middle in ("", "images")]
    for folder in (home, *splits, home / "images"):
        try:
            if (folder / name).is_file():
                return absolute(folder / name)
        except OSError:  # the name is too long to be a path
            return None
    # Label Studio writes the image's URL.
    return layout.find_image(name, file) or layout.find_image(unquote(name), file)
