"""PASCAL VOC's XML: one file an image, in one-based pixels."""

import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from boxseek.common.errors import DataError
from boxseek.data.labels import Annotations, ImageLabels, Label, Units
from boxseek.data.layout import Layout
from boxseek.data.pairing import assign_splits, pair_with_images
from boxseek.data.parsing import mentions, read_xml, to_flag, to_number

NAME = "VOC XML"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def find(layout: Layout) -> list[Path]:
    return [
        file
        for file in layout.files(".xml")
        if layout.has_image_for(file) or mentions(file, b"<annotation>")
    ]


def read(layout: Layout, files: list[Path]) -> Annotations:
    found = pair_with_images(layout, files, _read_file)
    assign_splits(layout, found)
    return found


def to_xml(image_name: str, size: tuple[int, int], objects: Iterable[Label]) -> bytes:
    """One image's file, from boxes in zero-based pixels. Whole numbers suit every tool."""
    root = Element("annotation")
    _add(root, filename=image_name)
    _add(SubElement(root, "size"), width=size[0], height=size[1], depth=3)
    for label in objects:
        node = SubElement(root, "object")
        _add(node, name=label.name, pose=label.pose or "Unspecified")
        _add(node, truncated=int(label.truncated), difficult=int(label.difficult))
        x1, y1, x2, y2 = (round(value) for value in label.corners)
        _add(SubElement(node, "bndbox"), xmin=x1 + 1, ymin=y1 + 1, xmax=x2, ymax=y2)
    indent(root)
    return f"{tostring(root, encoding='unicode')}\n".encode()


def _read_file(file: Path) -> tuple[ImageLabels, str]:
    root = read_xml(file)
    if root.tag != "annotation":
        raise DataError(f"{file}: starts with <{root.tag}>, where VOC XML has <annotation>.")
    size = root.find("size")
    declared = None
    if size is not None:
        declared = to_number(size.findtext("width")), to_number(size.findtext("height"))
    objects = [_read_object(node) for node in root.findall("object")]
    labels = ImageLabels(file, objects, Units.ONE_BASED_PIXELS, declared)
    return labels, root.findtext("filename", "").strip()


def _read_object(node: Element) -> Label:
    # Direct children only: a person's <part>s have names and boxes of their own.
    fields = {child.tag: child.text or "" for child in node}
    corners = {child.tag: child.text for box in node.findall("bndbox") for child in box}
    pose = fields.get("pose", "").strip().lower()
    return Label(
        name=fields.get("name", ""),
        corners=tuple(to_number(corners.get(tag)) for tag in _CORNERS),
        difficult=to_flag(fields.get("difficult")),
        truncated=to_flag(fields.get("truncated")),
        occluded=to_flag(fields.get("occluded")),
        pose="" if pose == "unspecified" else pose,
    )


def _add(parent: Element, **children: object) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = _NOT_IN_XML.sub("\ufffd", str(value))
