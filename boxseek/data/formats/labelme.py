"""labelme's JSON: one file an image, with shapes as points in pixels."""

import math
from pathlib import Path
from typing import Any

from boxseek.common.errors import DataError
from boxseek.data.labels import Annotations, ImageLabels, Label, Units
from boxseek.data.layout import Layout
from boxseek.data.pairing import assign_splits, pair, sidecars
from boxseek.data.parsing import mentions, read_json, to_flag, to_number, to_numbers, to_records
from boxseek.data.shapes import UNREADABLE, Corners, around_ellipse, around_points

NAME = "labelme JSON"
_WITHOUT_AREA = ("point", "points", "line")


def find(layout: Layout) -> list[Path]:
    files = layout.files(".json")
    marked = {file for file in files if mentions(file, r'"(shapes|imageData)"\s*:')}
    return [file for file in files if file in marked or (marked and layout.has_image_for(file))]


def read(layout: Layout, files: list[Path]) -> Annotations:
    return assign_splits(layout, pair(layout, sidecars(files, _read_file)))


def _read_file(file: Path) -> tuple[ImageLabels, str]:
    content = read_json(file)
    if not isinstance(content, dict):
        raise DataError(f'{file}: is not labelme JSON, which is an object with "shapes".')
    objects: dict[object, Label] = {}
    for number, shape in enumerate(to_records(file, "shapes", content.get("shapes"))):
        name, corners, key = str(shape.get("label", "") or ""), _corners(shape), str(number)
        # Shapes with one label and group are the visible parts of one object.
        if shape.get("group_id") is not None and shape.get("shape_type", "polygon") == "polygon":
            key = f"{shape['group_id']} {name}"
        if key in objects:
            corners = around_points(objects[key].corners + corners)
        flags = shape | shape["flags"] if isinstance(shape.get("flags"), dict) else shape
        objects[key] = Label(name, corners, difficult=to_flag(flags.get("difficult")))
    size = to_number(content.get("imageWidth")), to_number(content.get("imageHeight"))
    labels = ImageLabels(file, list(objects.values()), Units.PIXELS, size)
    return labels, str(content.get("imagePath") or "")


def _corners(shape: dict[str, Any]) -> Corners:
    values = to_numbers(shape.get("points"))
    if shape.get("shape_type") == "circle" and len(values) == 4:  # its centre, and a point on it
        radius = math.dist(values[:2], values[2:])
        return around_ellipse(values[0], values[1], radius, radius)
    return UNREADABLE if shape.get("shape_type") in _WITHOUT_AREA else around_points(values)
