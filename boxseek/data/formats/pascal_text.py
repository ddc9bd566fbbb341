"""PASCAL's annotation text, version 1.00, as in VOC 2005 and 2006."""

import re
from pathlib import Path

from boxseek.common.errors import DataError
from boxseek.data.labels import Annotations, ImageLabels, Label, Units
from boxseek.data.layout import Layout
from boxseek.data.pairing import assign_splits, pair, sidecars
from boxseek.data.parsing import mentions, read_lines, to_number

NAME = "PASCAL 1.00 text"
_BOX = re.compile(r'Bounding box for object\s+\d+\s+"([^"]*)"[^:]*:(.*)')
_CORNERS = re.compile(r"\s*\(([^,]*),([^)]*)\)\s*-\s*\(([^,]*),([^)]*)\)")
_SIZE = re.compile(r"Image size[^:]*:\s*(\d+)\s*x\s*(\d+)")
_POSES = ("Left", "Right", "Frontal", "Rear", "Side")
# Flags are joined to the class, as in `PAScowLeftTruncDifficult`.
_LAST_FLAG = re.compile(rf"(?<=.)({'|'.join(_POSES)}|Trunc|Difficult|Occluded)$")


def find(layout: Layout) -> list[Path]:
    texts = layout.files(".txt")
    headed = [file for file in texts if mentions(file, r"PASCAL\W+Annotation\W+Version")]
    if not headed:
        return []
    return headed + [f for f in texts if layout.has_image_for(f) and f.stat().st_size == 0]


def read(layout: Layout, files: list[Path]) -> Annotations:
    return assign_splits(layout, pair(layout, sidecars(files, _read_file)))


def _read_file(file: Path) -> tuple[ImageLabels, str]:
    objects, declared = [], None
    for number, line in enumerate(read_lines(file), start=1):
        line = " ".join(line.split())
        if size := _SIZE.match(line):
            declared = float(size[1]), float(size[2])
        elif line.startswith("Bounding box") and '"PASnull"' not in line:
            if not (box := _BOX.match(line)) or not (corners := _CORNERS.match(box[2])):
                raise DataError(f'{file}: line {number} is not `"label" : (x1, y1) - (x2, y2)`.')
            objects.append(_label(box[1], tuple(to_number(value) for value in corners.groups())))
    return ImageLabels(file, objects, Units.ONE_BASED_PIXELS, declared), ""


def _label(joined: str, corners: tuple[float, ...]) -> Label:
    name, flags = joined.removeprefix("PAS"), set()
    while flag := _LAST_FLAG.search(name):
        flags.add(flag[1])
        name = name[: flag.start()]
    return Label(
        name,
        corners,
        difficult="Difficult" in flags,
        truncated="Trunc" in flags,
        occluded="Occluded" in flags,
        pose=next((pose.lower() for pose in _POSES if pose in flags), ""),
    )
