"""PASCAL VOC's XML: one file an image, in one-based pixels."""

import math
import re
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from lxml import etree

from boxseek.common.errors import DataError
from boxseek.data.labels import Annotations, ImageLabels, Label, Units
from boxseek.data.layout import Layout
from boxseek.data.pairing import assign_splits, pair, sidecars
from boxseek.data.parsing import Element, mentions, read_xml, to_flag, to_number
from boxseek.data.shapes import UNREADABLE, Corners, around_points, around_turned, from_centre

NAME = "VOC XML"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SHAPES = ("bndbox", "robndbox", "polygon")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def find(layout: Layout) -> list[Path]:
    return [
        file
        for file in layout.files(".xml")
        if layout.has_image_for(file) or mentions(file, r"<annotation[\s>]")
    ]


def read(layout: Layout, files: list[Path]) -> Annotations:
    return assign_splits(layout, pair(layout, sidecars(files, _read_file)))


def to_xml(image_name: str, size: tuple[int, int], objects: Iterable[Label]) -> bytes:
    """One image's file, from boxes in zero-based pixels. Whole numbers suit every tool."""
    root = etree.Element("annotation")
    _add(root, filename=image_name)
    _add(etree.SubElement(root, "size"), width=size[0], height=size[1], depth=3)
    for label in objects:
        node = etree.SubElement(root, "object")
        _add(node, name=label.name, pose=label.pose or "Unspecified")
        _add(node, truncated=int(label.truncated), difficult=int(label.difficult))
        x1, y1, x2, y2 = (round(value) for value in label.corners)
        _add(etree.SubElement(node, "bndbox"), xmin=x1 + 1, ymin=y1 + 1, xmax=x2, ymax=y2)
    etree.indent(root)
    return etree.tostring(root, encoding="utf-8") + b"\n"


def _read_file(file: Path) -> tuple[ImageLabels, str]:
    root = read_xml(file)
    if root.tag != "annotation":
        raise DataError(f"{file}: starts with <{root.tag!s}>, where VOC XML has <annotation>.")
    size = root.find("size")
    declared = None
    if size is not None:
        declared = to_number(size.findtext("width")), to_number(size.findtext("height"))
    objects = [_read_object(node) for node in root.iter("object")]
    strays = (node.tag for node in root.iter() if str(node.tag).lower() in (*_SHAPES, *_CORNERS))
    if not objects and (stray := next(strays, None)):
        raise DataError(f"{file}: has a <{stray!s}> that is in no <object>.")
    labels = ImageLabels(file, objects, Units.ONE_BASED_PIXELS, declared)
    return labels, root.findtext("filename", "").strip()


def _read_object(node: Element) -> Label:
    # Direct children only: a person's <part>s have names and boxes of their own.
    children = {child.tag: child for child in node}
    fields = {tag: child.text or "" for tag, child in children.items()}
    pose = fields.get("pose", "").strip().lower()
    return Label(
        name=fields.get("name", ""),
        corners=_corners(children),
        difficult=to_flag(fields.get("difficult")),
        truncated=to_flag(fields.get("truncated")),
        occluded=to_flag(fields.get("occluded")),
        pose="" if pose == "unspecified" else pose,
    )


def _corners(children: Mapping[Any, Element]) -> Corners:
    """From the first kind of shape that can be read."""
    boxes = (_around(children[tag]) for tag in _SHAPES if tag in children)
    box = next((box for box in boxes if not math.isnan(sum(box))), UNREADABLE)
    if "attributes" in children:  # where CVAT keeps the angle
        angle = children["attributes"].findtext("attribute[name='rotation']/value")
        x1, y1, x2, y2 = box
        return _one_based(around_turned((x1 - 1, y1 - 1, x2, y2), to_number(angle or 0)))
    return box


def _around(shape: Element) -> Corners:
    values = {child.tag: to_number(child.text) for child in shape}
    if "xmin" in values:
        return tuple(values.get(tag, math.nan) for tag in _CORNERS)
    if "cx" in values:  # roLabelImg's turned box, in radians
        box = from_centre(*(values.get(tag, math.nan) for tag in ("cx", "cy", "w", "h")))
        return _one_based(around_turned(box, math.degrees(values.get("angle", 0))))
    # Points are <x1>, <y1> and so on, or an <x> and a <y> in each <pt>.
    xs, ys = (
        [
            to_number(node.text)
            for node in shape.iter()
            if re.fullmatch(rf"{axis}\d*", str(node.tag))
        ]
        for axis in "xy"
    )
    return around_points([*chain(*zip(xs, ys, strict=True))]) if len(xs) == len(ys) else UNREADABLE


def _one_based(box: Corners) -> Corners:
    return box[0] + 1, box[1] + 1, box[2], box[3]


def _add(parent: Element, **children: object) -> None:
    for tag, value in children.items():
        etree.SubElement(parent, tag).text = _NOT_IN_XML.sub("\ufffd", str(value))
