"""Which picture the boxes were drawn on, where the declared size is not the image's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from boxseek.common.images import ImageHeader
from boxseek.data.labels import ImageLabels, Units
from boxseek.data.problems import Fault

# If this many shrunken images all still hold their boxes, the boxes were shrunk with them.
_MIN_IMAGES_TO_TELL = 20

Size = tuple[float, float]


@dataclass(frozen=True)
class Frame:
    """The picture that an image's boxes were drawn on."""

    size: Size
    unturned: bool = False  # whether its EXIF rotation was ignored
    fault: Fault | None = None
    detail: str = ""


def find_frames(images: Mapping[Path, tuple[ImageHeader, ImageLabels]]) -> dict[Path, Frame]:
    """Boxes that fit only one of the two sizes show which is right. The rest follow them."""
    frames, odd = {}, {}
    for image, (header, labels) in images.items():
        declared = labels.declared_size
        if not (declared and labels.objects and all(1 <= side < math.inf for side in declared)):
            frames[image] = Frame(header.size)
        elif declared in (header.size, header.stored_size):
            frames[image] = Frame(declared, unturned=declared != header.size)
        else:
            odd[image] = declared, _holds(declared, labels), _holds(header.size, labels)

    resized = any(in_declared and not in_image for _, in_declared, in_image in odd.values())
    misdeclared = any(in_image and not in_declared for _, in_declared, in_image in odd.values())
    shrunk = sum(size[0] > 1.2 * images[image][0].size[0] for image, (size, _, _) in odd.items())
    misdeclared |= not resized and shrunk >= _MIN_IMAGES_TO_TELL

    for image, (declared, in_declared, in_image) in odd.items():
        header, labels = images[image]
        upright = _same_shape(declared, header.size)
        scalable = upright or _same_shape(declared, header.stored_size)
        detail = "declared as {:g} × {:g}, but is {} × {}.".format(*declared, *header.size)
        if labels.units is Units.FRACTIONS and scalable:
            frames[image] = Frame(declared, not upright)
        elif in_image and (not in_declared or (misdeclared and not resized)):
            frames[image] = Frame(header.size, False, Fault.WRONG_SIZE, detail)
        elif scalable and not (in_image and misdeclared):
            frames[image] = Frame(declared, not upright, Fault.RESIZED, detail)
        else:
            frames[image] = Frame(header.size, False, Fault.UNKNOWN_SIZE, detail)
    return frames


def _holds(size: Size, labels: ImageLabels) -> bool:
    """Whether every box lies within `size`, but for the overshoot that labelling leaves."""
    return labels.units is Units.FRACTIONS or not any(
        value > 1.1 * size[axis % 2] + 1
        for label in labels.objects
        for axis, value in enumerate(label.corners)
    )


def _same_shape(a: Size, b: Size) -> bool:
    """Whether the aspect ratios agree, but for rounding the smaller to whole pixels."""
    return abs(a[0] * b[1] - a[1] * b[0]) <= max(sum(a), sum(b))
