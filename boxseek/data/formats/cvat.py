"""CVAT's own XML, for images or for video: one file for the whole task, in pixels."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from boxseek.data.labels import Annotations, ImageLabels, Label, Units
from boxseek.data.layout import Layout
from boxseek.data.naming import folder_split
from boxseek.data.pairing import Entry, assign_splits, pair
from boxseek.data.parsing import Element, mentions, read_xml, to_flag, to_number
from boxseek.data.shapes import UNREADABLE, Corners, around_ellipse, around_points, around_turned

NAME = "CVAT XML"


def find(layout: Layout) -> list[Path]:
    files = [f for f in layout.files(".xml") if f == layout.path or not layout.has_image_for(f)]
    return [file for file in files if mentions(file, r"<annotations[\s>]")]


def read(layout: Layout, files: list[Path]) -> Annotations:
    roots = {file: read_xml(file) for file in files}
    entries = [e for f, root in roots.items() for e in (*_images(f, root), *_frames(f, root))]
    found = pair(layout, entries)
    for root in roots.values():
        found.class_order += [name.text or "" for name in root.iterfind("meta//label/name")]
    return assign_splits(layout, found)


def _images(file: Path, root: Element) -> Iterator[Entry]:
    for image in root.iterfind("image"):
        objects = [_label(node.get("label", ""), node) for node in image if node.tag != "tag"]
        size = to_number(image.get("width")), to_number(image.get("height"))
        labels = ImageLabels(file, objects, Units.PIXELS, size)
        yield _entry(file, labels, image.get("name", ""), image.get("subset", ""))


def _frames(file: Path, root: Element) -> Iterator[Entry]:
    """A video's tracks hold a shape for each frame, `outside` where the object has left."""
    frames = defaultdict(list)
    for track in root.iterfind("track"):
        for node in track:
            if not to_flag(node.get("outside")):
                frame = track.get("subset", ""), node.get("frame", "")
                frames[frame].append(_label(track.get("label", ""), node))
    width, height = (root.findtext(f"meta//original_size/{side}") for side in ("width", "height"))
    for (subset, number), objects in frames.items():
        labels = ImageLabels(file, objects, Units.PIXELS, (to_number(width), to_number(height)))
        yield _entry(file, labels, f"frame_{number.zfill(6)}", subset)


def _entry(file: Path, labels: ImageLabels, name: str, subset: str) -> Entry:
    """A project's export puts each subset's images in a folder of that name."""
    return Entry(file, labels, f"{subset}/{name}" if subset else name, split=folder_split(subset))


def _label(name: str, node: Element) -> Label:
    flags = {child.get("name"): child.text for child in node.iterfind("attribute")}
    return Label(
        name,
        _corners(node),
        difficult=to_flag(flags.get("difficult")),
        truncated=to_flag(flags.get("truncated")),
        occluded=to_flag(node.get("occluded")),
    )


def _corners(node: Element) -> Corners:
    def numbers(names: str) -> Corners:
        return tuple(to_number(node.get(name)) for name in names.split())

    angle = to_number(node.get("rotation", 0))
    match node.tag:
        case "box":
            return around_turned(numbers("xtl ytl xbr ybr"), angle)
        case "polygon" | "polyline":
            return around_points([to_number(v) for v in re.split("[,;]", node.get("points", ""))])
        case "ellipse":
            x, y, rx, ry = numbers("cx cy rx ry")
            return around_ellipse(x, y, rx, ry, angle)
        case "mask":
            left, top, width, height = numbers("left top width height")
            return left, top, left + width, top + height
    return UNREADABLE
