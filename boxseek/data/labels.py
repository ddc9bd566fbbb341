"""What a format's reader returns: labels as they were written, not yet held against the images."""

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from boxseek.data.problems import Problem

LARGEST_FRACTION = 2  # a box may cross the border, but beyond this its numbers are pixels


class Units(Enum):
    PIXELS = auto()  # zero-based and half-open
    ONE_BASED_PIXELS = auto()  # both ends inclusive
    FRACTIONS = auto()  # of the upright width and height


@dataclass(frozen=True, slots=True)
class Label:
    """One object. A coordinate that could not be read is NaN."""

    name: str
    corners: tuple[float, ...]  # x1, y1, x2, y2
    difficult: bool = False
    truncated: bool = False
    occluded: bool = False
    crowd: bool = False
    pose: str = ""


@dataclass(frozen=True)
class ImageLabels:
    file: Path  # where they were read from
    objects: list[Label]
    units: Units
    declared_size: tuple[float, float] | None = None


@dataclass
class Annotations:
    """The labels of a whole data set, by image."""

    images: dict[Path, ImageLabels] = field(default_factory=dict)
    splits: dict[str, set[Path]] = field(default_factory=dict)
    class_order: list[str] = field(default_factory=list)  # where the format has one
    declared_classes: dict[int, str] = field(default_factory=dict)  # where it numbers them
    unlabelled: list[Path] = field(default_factory=list)  # images that no labels mention
    bare_is_background: bool = False  # whether the format omits the labels of empty images
    problems: list[Problem] = field(default_factory=list)
