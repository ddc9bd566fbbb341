"""YOLO's text: one file an image, one `class x y width height` a line, in fractions."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from boxseek.common.errors import DataError
from boxseek.common.images import find_images
from boxseek.common.walking import find_files
from boxseek.data.labels import LARGEST_FRACTION, Annotations, ImageLabels, Label, Units
from boxseek.data.layout import Layout, absolute
from boxseek.data.naming import (
    IMAGE_FOLDERS,
    SPLITS,
    as_path,
    folder_split,
    is_image_name,
    is_label_folder,
    split_name,
    stem_key,
)
from boxseek.data.pairing import assign_splits, pair, sidecars
from boxseek.data.parsing import mentions, read_lines, read_yaml, to_number
from boxseek.data.problems import Fault, Problem, some
from boxseek.data.shapes import around_points, from_centre

NAME = "YOLO text"
NAMES_FILE = "classes.txt"
_YAML = (".yaml", ".yml")
_NAME_LISTS = (NAMES_FILE, "obj.names", "classes.names", "_darknet.labels", "labels.txt")
_STARTS_WITH_NUMBERS = r"(?m)^[ \t]*\d[\d.]*[ \t,;]+[-.\d]"


@dataclass(frozen=True)
class _Legend:
    """What a line's numbers mean."""

    names: Mapping[int, str]  # empty where the data set has none
    keypoints: bool = False
    problems: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class _Row:
    number: int
    text: str
    class_id: int
    values: list[float]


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
        split_name(key): _paths(files[0], key, entries)
        for key, entries in config.items()
        if split_name(key) in ("train", "val", "test") and entries not in ("", "null", "~")
    }
    if splits:
        bases = _paths(files[0], "path", config.get("path", ""))
        return _read_splits(files[0], bases, splits, legend)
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
    lists = set(layout.split_lists)
    return _labels_among(layout, [file for file in layout.files(".txt") if file not in lists])


def _labels_among(layout: Layout, texts: Iterable[Path]) -> list[Path]:
    texts = [file for file in texts if file.name.lower() not in _NAME_LISTS]
    paired = {file for file in texts if layout.has_image_for(file)}
    # Captions and other formats' files are named after their images too.
    has_rows = partial(mentions, pattern=_STARTS_WITH_NUMBERS)
    if not any(map(has_rows, paired)) and any(mentions(file, r"\S") for file in paired):
        return []
    folders = {file.parent for file in paired}
    return [
        file
        for file in texts
        if file in paired
        or (file.parent in folders and not folder_split(file.stem) and has_rows(file))
    ]


def _read_folder(layout: Layout, files: list[Path], legend: _Legend) -> Annotations:
    return assign_splits(layout, _read_labels(layout, files, legend))


def _read_labels(layout: Layout, files: list[Path], legend: _Legend) -> Annotations:
    rows_of = cache(_read_rows)
    rows: list[_Row] = []
    for file in files:
        with suppress(DataError):  # `sidecars` reports it below
            rows += rows_of(file)
    boxes_first = legend.keypoints or _start_with_boxes(
        [r.values for r in rows if len(r.values) > 5]
    )

    def read_file(file: Path) -> tuple[ImageLabels, str]:
        objects = [_label(file, row, legend, boxes_first) for row in rows_of(file)]
        return ImageLabels(file, objects, Units.FRACTIONS), ""

    found = pair(layout, sidecars(files, read_file))
    numbers = {number: str(number) for number in sorted({row.class_id for row in rows})}
    found.declared_classes = dict(legend.names or numbers)
    found.class_order = list(legend.names.values())
    found.bare_is_background = True
    found.problems += legend.problems
    return found


def _read_splits(
    file: Path, bases: list[str], entries: Mapping[str, list[str]], legend: _Legend
) -> Annotations:
    homes = [*(file.parent / as_path(base) for base in bases), file.parent]
    problems: list[Problem] = []
    splits = {}
    for split, places in entries.items():
        try:
            splits[split] = {i for one in places for i in _list_images(file, homes, one, problems)}
        except DataError as error:
            if split == "train":
                raise
            # Exports name a val and a test folder even where they made none.
            problems.append(Problem.from_error(Fault.UNKNOWN_ENTRY, file, error))

    # Only the folders that the YAML names: predictions and other data sets often lie beside them.
    listed = set().union(*splits.values())
    folders = sorted({image.parent for image in listed})
    images = [one for folder in folders for one in _files_in(folder) if is_image_name(one.name)]
    layout = Layout.of_images(file.parent, images)
    texts = dict.fromkeys(text for folder in folders for text in _texts_for(folder))
    files = _labels_among(layout, texts) or [text for text in texts if layout.has_image_for(text)]
    found = _read_labels(layout, files, legend)
    found.images = {image: labels for image, labels in found.images.items() if image in listed}
    found.unlabelled = [image for image in found.unlabelled if image in listed]
    found.splits = splits
    found.problems += problems
    return found


def _list_images(
    config: Path, homes: list[Path], entry: str, problems: list[Problem]
) -> list[Path]:
    """The images of a YAML entry: a folder, one image, or a text file that lists them."""
    if (place := _resolve(homes, entry)) is None:
        tried = some(list(dict.fromkeys(_places(homes, entry))), 8)
        raise DataError(f"{config}: {entry!r} was not found. Tried {tried}. Correct it.")
    if place.is_dir():
        return find_images(place)
    if is_image_name(place.name):
        return [place]
    images, layout = [], Layout(config.parent)
    for line in filter(None, read_lines(place)):
        if image := _resolve([place.parent, *homes], line) or layout.find_image(line, place):
            images.append(image)
        else:
            problems.append(Problem(Fault.UNKNOWN_ENTRY, place, f"lists {line!r}."))
    return images


def _resolve(homes: list[Path], entry: str) -> Path | None:
    # Unlike Path.exists, this doesn't raise for a name that is too long.
    return next(filter(os.path.exists, _places(homes, entry)), None)


def _places(homes: list[Path], entry: str) -> Iterator[Path]:
    """Where a path may lead that was written for another machine or folder, likeliest first."""
    path = as_path(entry)
    # `../train/images` nearly always means the `train` beside the YAML, so that goes first.
    inside = [part for part in path.parts if part != ".."]
    kept = min(2, len(inside))  # a bare `images` could be any split's
    tails = [Path(*inside[start:]) for start in range(len(inside) - kept + 1)]
    options = [tails[0], path, *tails[1:], *([Path(path.name)] if path.is_absolute() else [])]
    yield from (absolute(home / option) for option in options for home in homes)
    for synonym, split in SPLITS.items():  # the YAML says `valid`, and the folder is `val`
        for option in options:
            parts = [synonym if split_name(part) == split else part for part in option.parts]
            yield from (absolute(home.joinpath(*parts)) for home in homes)


def _files_in(folder: Path) -> list[Path]:
    return find_files(folder, recursive=False) if folder.is_dir() else []


def _texts_for(images: Path) -> list[Path]:
    """The text files of a folder's nearest label folder, and those that only it holds itself."""

    def texts(folder: Path) -> list[Path]:
        return [file for file in _files_in(folder) if file.suffix.lower() == ".txt"]

    apart = next(filter(None, map(texts, _label_folders(images))), [])
    stems = {stem_key(file.stem) for file in apart}
    return apart + [file for file in texts(images) if stem_key(file.stem) not in stems]


def _label_folders(images: Path) -> Iterator[Path]:
    """For `images/day1`: `labels/day1`, then `images/day1/labels`, then `labels`."""
    top = next((f for f in (images, *images.parents) if f.name.lower() in IMAGE_FOLDERS), images)
    split = folder_split(top.name)
    names = {one.name for one in top.parent.iterdir() if is_label_folder(one.name)}
    beside = [
        top.parent / name
        for name in sorted(names, key=lambda name: (name.lower() != "labels", name))
        if folder_split(name) in (None, split)
    ]
    yield from (folder / images.relative_to(top) for folder in beside)
    yield images / "labels"
    yield from (folder / tail for folder in beside for tail in (images.name, ""))


def _read_rows(file: Path) -> list[_Row]:
    rows = []
    for number, line in enumerate(read_lines(file), start=1):
        if not line or line.startswith("#"):
            continue
        # A comma is a decimal mark where spaces or semicolons part the numbers.
        words = (
            re.split(r"\s*;\s*|,?\s+", line.rstrip(",;"))
            if re.search("[,;]", line)
            else line.split()
        )
        class_id, *values = map(to_number, words if len(words) > 1 else words[0].split(","))
        if not (class_id.is_integer() and class_id >= 0 and all(map(math.isfinite, values))):
            raise _refusal(file, number, line, "is not a class number and decimals such as 0.25.")
        rows.append(_Row(number, line, int(class_id), values))
    return rows


def _label(file: Path, row: _Row, legend: _Legend, boxes_first: bool) -> Label:
    refusal = partial(_refusal, file, row.number, row.text)
    if legend.names and row.class_id not in legend.names:
        raise refusal(f"has a class that is not among the {len(legend.names)} names.")
    values = row.values
    if len(values) == 5 and not (0 <= values[4] <= 1 or (values[4] > 0 and values[4].is_integer())):
        raise refusal("ends in neither a confidence nor a track. Give a turned box as four points.")
    if len(values) in (4, 5) or (len(values) > 5 and (boxes_first or _has_visibility(values))):
        values = values[:4]
        corners = from_centre(*values)
    elif len(values) > 5 and len(values) % 2 == 0:
        corners = around_points(values)
    else:
        raise refusal("is neither `class x y width height` nor a polygon.")
    if max(values) > LARGEST_FRACTION:
        raise refusal("seems to be in pixels. Divide by the image's width and height.")
    return Label(legend.names.get(row.class_id, str(row.class_id)), corners)


def _refusal(file: Path, number: int, line: str, cause: str) -> DataError:
    return DataError(f"{file}: line {number}, {line[:60]!r}, {cause}")


def _start_with_boxes(rows: list[list[float]]) -> bool:
    """Whether a data set's long rows are boxes with a track or keypoints, and not polygons."""
    if len({len(values) for values in rows}) != 1:
        return False
    extra = len(rows[0]) - 4
    if extra == 2 and all(values[5] >= 1 and values[5].is_integer() for values in rows):
        return True  # a confidence and a track
    steps = [step for step in (2, 3) if extra % step == 0]
    return any(sum(_keypoint_vote(values, step) for values in rows) > 0 for step in steps)


def _has_visibility(values: list[float]) -> bool:
    """Whether the row is a box and keypoints as `x y visibility`, which no polygon could be."""
    flags = set(values[6::3])
    return len(values) % 3 == 1 and flags <= {0, 1, 2} and (2 in flags or len(values) % 2 == 1)


def _keypoint_vote(values: list[float], step: int) -> int:
    """1 if the row looks like a box that holds its keypoints, -1 if it can't be, 0 if unsure."""
    x, y, width, height = values[:4]

    def holds(point: tuple[float, float]) -> bool:
        return abs(point[0] - x) <= 0.55 * width and abs(point[1] - y) <= 0.55 * height

    points = [p for p in zip(values[4::step], values[5::step], strict=True) if p != (0, 0)]
    in_image = all(-0.02 <= side <= 1.02 for side in from_centre(x, y, width, height))
    if not in_image or not all(map(holds, points)):
        return -1
    # In a polygon, "width, height" is one more vertex, which would lie among the rest.
    return int(not holds((width, height)))


def _paths(file: Path, key: str, value: Any) -> list[str]:
    paths = value if isinstance(value, list) else [value]
    if not all(isinstance(path, str) for path in paths):
        raise DataError(f"{file}: `{key}` must be a path, or a list of paths.")
    return paths


def _is_config(file: Path) -> bool:
    try:
        _read_config(file)
    except DataError:
        # So that reading reports the fault.
        return file.stem in ("data", "dataset") or mentions(file, r"(?m)^(names|nc)\s*:")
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
    empty = [Problem(Fault.NO_CLASS_NAMES, file) for file, text in names.items() if not text]
    names = {file: text for file, text in names.items() if text}
    if len(set(names.values())) > 1:
        raise DataError(f"{some(list(names))}: these lists of classes differ. Keep one.")
    if names:
        return _Legend(dict(enumerate(next(iter(names.values())).splitlines())))
    if (config := top / "data.yaml").is_file():
        return _legend(config, _read_config(config))
    return _Legend({}, problems=empty)
