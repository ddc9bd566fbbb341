"""Holding labels against their images, to make samples whose boxes can be trusted."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from boxseek.common.errors import DataError
from boxseek.common.images import ImageHeader, check_image
from boxseek.data.dataset import Dataset, Sample, class_key
from boxseek.data.labels import Annotations, ImageLabels, Label, Units
from boxseek.data.naming import stem_key
from boxseek.data.problems import Fault, Problem
from boxseek.data.resizing import Frame, find_frames

MAX_OBJECTS = 10_000  # in one image
_BORDER_SLACK = 1.01  # pixels: rounding and zero-based VOC files overshoot by one

Box = tuple[float, float, float, float]


def clean(found: Annotations) -> tuple[Dataset, list[Problem]]:
    """Every usable image, with the classes that have an object; and all that was wrong."""
    problems = list(found.problems)
    headers = {}
    for image in sorted(found.images, key=str):
        labels = found.images[image]
        if len(labels.objects) > MAX_OBJECTS:
            detail = f"{image.name} has over {MAX_OBJECTS:,} objects. Tile it."
            problems.append(Problem(Fault.UNREADABLE_LABELS, labels.file, detail))
            continue
        try:
            headers[image] = check_image(image)
        except DataError as error:
            problems.append(Problem.from_error(Fault.UNREADABLE_IMAGE, image, error))

    kept: dict[Path, tuple[ImageHeader, dict[tuple[str, Box], Label]]] = {}
    frames = find_frames(
        {image: (header, found.images[image]) for image, header in headers.items()}
    )
    for image, header in headers.items():
        labels, frame = found.images[image], frames[image]
        # In a file that labels many images, the image says more about where to look.
        file = labels.file if stem_key(labels.file.stem) == stem_key(image.name) else image
        if frame.fault:
            problems.append(Problem(frame.fault, file, frame.detail))
        if frame.fault is Fault.UNKNOWN_SIZE:
            continue
        objects = _sound_objects(file, header, labels, frame, problems)
        if objects or not labels.objects:
            kept[image] = header, objects
        else:  # it shows something, so it must not be learnt as background
            problems.append(Problem(Fault.NO_USABLE_BOX, file))

    uses = Counter(label.name.strip() for _, objects in kept.values() for label in objects.values())
    names = _class_names(found.class_order, uses)
    ids = {key: index for index, key in enumerate(names)}
    samples = [_sample(image, header, objects, ids) for image, (header, objects) in kept.items()]
    classes = list(names.values())
    return Dataset(classes, samples, "all", declared_classes=found.declared_classes), problems


def _sound_objects(
    file: Path, header: ImageHeader, labels: ImageLabels, frame: Frame, problems: list[Problem]
) -> dict[tuple[str, Box], Label]:
    """The objects by class key and upright box, which also makes repeats one."""
    objects: dict[tuple[str, Box], Label] = {}
    for label in labels.objects:
        box, fault = _fit(label, labels.units, frame.size)
        if box is not None:
            key = class_key(label.name), _to_picture(box, frame, header)
            if objects.setdefault(key, label) is not label:
                fault = Fault.REPEATED_BOX
        if fault is not None:
            corners = ", ".join(f"{value:g}" for value in label.corners)
            problems.append(Problem(fault, file, f"{label.name!r} at ({corners})."))
    return objects


def _fit(label: Label, units: Units, size: tuple[float, float]) -> tuple[Box | None, Fault | None]:
    """The box in zero-based pixels inside the image, unless it must be skipped."""
    if not label.name.strip() or not all(map(math.isfinite, label.corners)):
        return None, Fault.BAD_BOX
    x1, y1, x2, y2 = label.corners
    fault = Fault.REVERSED_BOX if x2 < x1 or y2 < y1 else None
    (x1, x2), (y1, y2) = sorted((x1, x2)), sorted((y1, y2))
    width, height = size
    # A stray click is empty even in one-based pixels; so are fractions given as pixels.
    if x1 == x2 or y1 == y2 or (units is not Units.FRACTIONS and x2 <= 1 and y2 <= 1):
        return None, Fault.EMPTY_BOX
    if units is Units.ONE_BASED_PIXELS:
        x1, y1 = x1 - 1, y1 - 1
    elif units is Units.FRACTIONS:
        x1, y1, x2, y2 = x1 * width, y1 * height, x2 * width, y2 * height
    if max(-x1, -y1, x2 - width, y2 - height) > _BORDER_SLACK:
        fault = Fault.CLIPPED_BOX
    x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
    if min(x2 - x1, y2 - y1) < 0.01:  # any less could round to nothing in float32
        return None, Fault.EMPTY_BOX
    return (x1, y1, x2, y2), fault


def _to_picture(box: Box, frame: Frame, header: ImageHeader) -> Box:
    """Move a box from the frame that it was drawn in to the upright picture."""
    width, height = header.stored_size if frame.unturned else header.size
    across, down = width / frame.size[0], height / frame.size[1]
    box = box[0] * across, box[1] * down, box[2] * across, box[3] * down
    return _turn_upright(box, header) if frame.unturned else box


def _turn_upright(box: Box, header: ImageHeader) -> Box:
    """Move a box from the stored picture to the upright one, for EXIF orientations 5 to 8."""
    width, height = header.size
    y1, x1, y2, x2 = box
    if header.orientation in (6, 7):
        x1, x2 = width - x2, width - x1
    if header.orientation in (7, 8):
        y1, y2 = height - y2, height - y1
    return x1, y1, x2, y2


def _class_names(declared: list[str], uses: Counter[str]) -> dict[str, str]:
    """Each class key's commonest spelling, in the declared order or else the alphabet's."""
    spellings: dict[str, str] = {}
    for name, _ in uses.most_common():
        spellings.setdefault(class_key(name), name)
    alphabet = sorted(spellings, key=lambda key: key.zfill(20) if key.isdecimal() else key)
    order = [*map(class_key, declared), *alphabet]
    return {key: spellings[key] for key in order if key in spellings}


def _sample(
    image: Path,
    header: ImageHeader,
    objects: Mapping[tuple[str, Box], Label],
    ids: Mapping[str, int],
) -> Sample:
    labels = objects.values()
    return Sample(
        image,
        *header.size,
        xyxy=np.array([box for _, box in objects], np.float32).reshape(-1, 4),
        class_id=np.array([ids[key] for key, _ in objects], np.int64),
        difficult=np.array([label.difficult or label.crowd for label in labels], bool),
        attributes={
            "truncated": np.array([label.truncated for label in labels], bool),
            "occluded": np.array([label.occluded for label in labels], bool),
            "crowd": np.array([label.crowd for label in labels], bool),
            "pose": np.array([label.pose for label in labels], str),
        },
    )
