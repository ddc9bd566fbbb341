"""What can be wrong with a data set short of making it unusable, and how to mend it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from boxseek.common.errors import DataError


class Fault(Enum):
    """Each value says what was done about the fault, and what the user can do."""

    UNREADABLE_IMAGE = ("Unreadable images, left out", "Replace, convert or remove the image.")
    UNREADABLE_LABELS = ("Unreadable label files, left out", "Mend the file, or export it again.")
    MISSING_IMAGE = ("Labels without an image, left out", "Restore the image under that name.")
    UNLABELLED_IMAGE = (
        "Images without labels, left out",
        "Label the image. If it shows no object, give it an entry with no boxes.",
    )
    ASSUMED_BACKGROUND = (
        "Images without a label file, taken to show no object",
        "Label the image, or confirm that it shows nothing with an empty label file.",
    )
    UNKNOWN_ENTRY = ("Split entries that match no labelled image", "Correct or remove the entry.")
    NO_SPLIT = ("Labelled images in no split", "Add the image to a split, or use the split `all`.")
    BAD_BOX = ("Unreadable boxes, skipped", "Give the object a class and four numbers.")
    EMPTY_BOX = ("Boxes with no area in the image, skipped", "Redraw or remove the box.")
    REPEATED_BOX = ("Repeated boxes, kept once", "Remove the copy.")
    REVERSED_BOX = ("Boxes with swapped corners, put right", "Check that the box fits its object.")
    CLIPPED_BOX = ("Boxes that cross the border, clipped", "Check that the box fits its object.")
    NO_USABLE_BOX = (
        "Images whose labels gave no usable box, left out",
        "Mend the boxes. If the image shows no object, remove them.",
    )
    RESIZED = (
        "Images resized after labelling, whose boxes were scaled",
        "Check that the boxes fit their objects.",
    )
    WRONG_SIZE = (
        "Declared sizes that the boxes show to be wrong, ignored",
        "Correct the size in the label file.",
    )
    UNKNOWN_SIZE = (
        "Images that may have been cropped, turned or stretched after labelling, left out",
        "Restore the image, or correct the size and the boxes in the label file.",
    )
    OTHER_FORMAT = (
        "Labels in a second format, not read",
        "To read these instead, give their path or move the others away.",
    )
    NO_CLASS_NAMES = ("Empty lists of classes, ignored", "Write one class name a line in it.")
    SHARED_IMAGE = ("Training images that are also in val or test", "Keep each in one split.")
    DUPLICATE = ("Copies or near-copies of another picture", "Keep one.")
    LEAKED = (
        "Held-out pictures that are copies of training pictures, left out of scores",
        "Keep each picture in one split.",
    )
    RARE_CLASS = ("Classes with few training objects", "Label more, or check the name's spelling.")

    def __init__(self, heading: str, remedy: str) -> None:
        self.heading = heading
        self.remedy = remedy


@dataclass(frozen=True)
class Problem:
    fault: Fault
    file: Path
    detail: str = ""

    @classmethod
    def from_error(cls, fault: Fault, file: Path, error: DataError) -> "Problem":
        return cls(fault, file, str(error).removeprefix(f"{file}: "))

    def __str__(self) -> str:
        return f"{self.file}: {self.detail or self.fault.heading}"


def summarise(problems: Iterable[Problem]) -> list[str]:
    """One line for each kind of fault, with its count and its first files."""
    files = defaultdict(list)
    for problem in problems:
        files[problem.fault].append(problem.file.name)
    return [
        f"{fault.heading}: {len(names)} ({some(list(dict.fromkeys(names)))})."
        for fault, names in files.items()
    ]


def some(items: Sequence[object], limit: int = 5) -> str:
    """A list for a message: "a, b and 7 more"."""
    shown = ", ".join(str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"
