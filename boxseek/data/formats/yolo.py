"""YOLO's text: one file an image, one `class x y width height` a line, in fractions."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boxseek.common.errors import DataError
from boxseek.common.images import find_images
from boxseek.data.labels import Annotations, ImageLabels, Label, Units
from boxseek.data.layout import Layout, absolute
from boxseek.data.naming import split_name
from boxseek.data.pairing import assign_splits, images_without_labels, pair_with_images
from boxseek.data.parsing import mentions, read_lines, read_yaml, to_number
from boxseek.data.problems import Fault, Problem, some

NAME = "YOLO text"
NAMES_FILE = "classes.txt"
_YAML = (".yaml", ".yml")
_NAME_LISTS = (NAMES_FILE, "obj.names", "classes.names", "_darknet.labels", "labels.txt")
_STARTS_WITH_NUMBERS = rb"(?m)^(\xef\xbb\xbf)?[ \t]*\d[\d.]*[ \t,;]+[-.\d]"
_LARGEST_FRACTION = 2  # a box may cross the border, but beyond this the numbers are pixels


@dataclass(frozen=True)
class _Legend:
    """What a line's numbers mean."""

    names: Mapping[int, str]  # empty where the data set has none
    keypoints: bool = False


def find(layout: Layout) -> list[Path]:
    """The data set's YAML, or without one its label files."""
    configs = [file for file in layout.files(*_YAML) if file == layout.path or _is_config(file)]
    if len(configs) > 1:
        raise DataError(f"{layout.path}: holds several data sets: {some(configs)}. Give one.")
    return configs or _label_files(layout)


def read(layout: Layout, files: list[Path]) -> Annotations:
    if files[0].suffix.lower() not in _YAML:
        return _read_folder(layout, files, _legend_near(layout, files))
    config = _read_config(files[0])
    legend = _legend(files[0], config)
    splits = {
        split_name(key): entries if isinstance(entries, list) else [entries]
        for key, entries in config.items()
        if split_name(key) in ("train", "val", "test") and entries not in ("", "null", "~")
    }
    if splits:
        return _read_splits(files[0], str(config.get("path", "")), splits, legend)
    layout = Layout(files[0].parent)
    return _read_folder(layout, _label_files(layout), legend)


def to_text(size: tuple[int, int], objects: Iterable[Label], ids: Mapping[str, int]) -> bytes:
    """One image's file, from boxes in pixels."""
    width, height = size
    lines = []
    for label in objects:
        x1, y1, x2, y2 = label.corners
        box = (x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height
        lines.append(f"{ids[label.name]} {' '.join(f'{value:.6f}' for value in box)}\n")
    return "".join(lines).encode()


def _label_files(layout: Layout) -> list[Path]:
    texts = [
        file
        for file in layout.files(".txt")
        if file.name not in _NAME_LISTS and file not in layout.split_lists
    ]
    paired = {file for file in texts if layout.has_image_for(file)}
    # Captions and other formats' files are named after their images too.
    if not any(mentions(file, _STARTS_WITH_NUMBERS) for file in paired):
        return []
    # In a folder of nothing but labels, one whose image is lost is worth reporting.
    folders = {file.parent for file in paired if "labels" in file.parts[-3:]}
    return [file for file in texts if file in paired or file.parent in folders]


def _read_folder(layout: Layout, files: list[Path], legend: _Legend) -> Annotations:
    found = pair_with_images(layout, files, lambda file: (_read_file(file, legend), ""))
    found.class_order = list(legend.names.values())
    _add_backgrounds(found, images_without_labels(layout, found))
    assign_splits(layout, found)
    return found


def _read_splits(
    file: Path, base: str, splits: Mapping[str, list[Any]], legend: _Legend
) -> Annotations:
    found = Annotations(class_order=list(legend.names.values()))
    for split, entries in splits.items():
        try:
            images = [i for entry in entries for i in _list_images(file, base, str(entry))]
        except DataError as error:
            if split == "train":
                raise
            # Exports name a val and a test folder even where they made none.
            found.problems.append(Problem.from_error(Fault.UNKNOWN_ENTRY, file, error))
        else:
            found.splits[split] = set(images)

    bare = []
    for image in sorted(set().union(*found.splits.values())):
        if (label_file := _label_file_of(image)) is None:
            bare.append(image)
            continue
        try:
            found.images[image] = _read_file(label_file, legend)
        except DataError as error:
            found.problems.append(Problem.from_error(Fault.UNREADABLE_LABELS, label_file, error))
    _add_backgrounds(found, bare)
    return found


def _add_backgrounds(found: Annotations, bare: Iterable[Path]) -> None:
    """YOLO needs no file for an image with no object; but a folder with none is unlabelled."""
    labelled_folders = {image.parent for image in found.images}
    for image in bare:
        if image.parent in labelled_folders:
            found.images[image] = ImageLabels(image, [], Units.FRACTIONS)
            found.problems.append(Problem(Fault.ASSUMED_BACKGROUND, image))
        else:
            found.problems.append(Problem(Fault.UNLABELLED_IMAGE, image))


def _list_images(config: Path, base: str, entry: str) -> list[Path]:
    """The images of a YAML entry: a folder, or a text file that lists them."""
    place = _resolve(config, [config.parent / base.replace("\\", "/"), config.parent], entry)
    if place.is_dir():
        return find_images(place)
    homes = [place.parent, config.parent]
    return [_resolve(place, homes, line, must_exist=False) for line in read_lines(place) if line]


def _resolve(file: Path, homes: list[Path], entry: str, *, must_exist: bool = True) -> Path:
    """Find a path written for another machine or folder, by dropping its leading parts."""
    path = Path(entry.replace("\\", "/"))
    # `../train/images` nearly always means the `train` beside the YAML, so that goes first.
    inside = [part for part in path.parts if part != ".."]
    kept = min(2, len(inside))  # a bare `images` could be any split's
    tails = [Path(*inside[start:]) for start in range(len(inside) - kept + 1)]
    options = [tails[0], path, *tails[1:], *([Path(path.name)] if path.is_absolute() else [])]
    tried = list(dict.fromkeys(absolute(home / option) for option in options for home in homes))
    if place := next((place for place in tried if place.exists()), None):
        return place
    if must_exist:
        raise DataError(f"{file}: {entry!r} was not found. Tried {some(tried, 8)}. Correct it.")
    return tried[0]


def _label_file_of(image: Path) -> Path | None:
    """Under `labels` in place of the last `images`, or beside the image."""
    parts = image.parent.parts
    mirrors = [
        Path(*parts[:depth], "labels", *parts[depth + 1 :])
        for depth in reversed(range(len(parts)))
        if parts[depth].lower() in ("images", "jpegimages")
    ]
    folders = [*mirrors[:1], image.parent, image.parent / "labels"]
    places = (folder / f"{name}.txt" for folder in folders for name in (image.name, image.stem))
    return next((place for place in places if place.is_file()), None)


def _read_file(file: Path, legend: _Legend) -> ImageLabels:
    objects = [
        _read_line(file, legend, number, line)
        for number, line in enumerate(read_lines(file), start=1)
        if line and not line.startswith("#")
    ]
    return ImageLabels(file, objects, Units.FRACTIONS)


def _read_line(file: Path, legend: _Legend, number: int, line: str) -> Label:
    where = f"{file}: line {number}, {line[:60]!r},"
    class_id, *values = (to_number(word) for word in line.split())
    if not (class_id.is_integer() and class_id >= 0 and all(map(math.isfinite, values))):
        raise DataError(f"{where} is not a class number and decimals such as 0.25, with spaces.")
    if legend.names and int(class_id) not in legend.names:
        raise DataError(f"{where} has a class that is not among the {len(legend.names)} names.")

    # A fifth value is a confidence or a track; six or more are a polygon's or turned box's points.
    if len(values) in (4, 5) or (legend.keypoints and len(values) > 4):
        x, y, width, height = values = values[:4]
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 6 and len(values) % 2 == 0:
        corners = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    else:
        raise DataError(f"{where} is neither `class x y width height` nor a polygon.")
    if max(values) > _LARGEST_FRACTION:
        raise DataError(f"{where} seems to be in pixels. Divide by the image's width and height.")
    return Label(legend.names.get(int(class_id), str(int(class_id))), corners)


def _is_config(file: Path) -> bool:
    try:
        _read_config(file)
    except DataError:
        return file.stem in ("data", "dataset")  # so that reading reports the fault
    return True


def _read_config(file: Path) -> dict[str, Any]:
    config = read_yaml(file)
    if not isinstance(config, dict) or not config.keys() & {"names", "nc"}:
        raise DataError(f"{file}: has no `names`, the list of classes that YOLO's YAML needs.")
    return config


def _legend(file: Path, config: Mapping[str, Any]) -> _Legend:
    names = config.get("names", [])
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        key.isdecimal() and isinstance(name, str) for key, name in names.items()
    ):
        raise DataError(f"{file}: `names` must be a list of classes, or `number: class` lines.")
    return _Legend({int(key): names[key] for key in sorted(names, key=int)}, "kpt_shape" in config)


def _legend_near(layout: Layout, files: list[Path]) -> _Legend:
    """Names from a list beside the labels or above them; a split's may lie in its parent."""
    top = layout.root.parent if layout.split_of(layout.root) else layout.root
    folders = {file.parent for file in files}
    above = {
        parent for folder in folders for parent in folder.parents if parent.is_relative_to(top)
    }
    lists = [folder / name for folder in sorted(folders | above) for name in _NAME_LISTS]
    names = {file: "\n".join(read_lines(file)).rstrip() for file in lists if file.is_file()}
    if len(set(names.values())) > 1:
        raise DataError(f"{some(list(names))}: these lists of classes differ. Keep one.")
    if names:
        return _Legend(dict(enumerate(next(iter(names.values())).splitlines())))
    if (config := top / "data.yaml").is_file():
        return _legend(config, _read_config(config))
    return _Legend({})
