"""Recognising a data set's format from its path. Each module here reads one format."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from boxseek.common.errors import DataError
from boxseek.data.formats import coco, cvat, label_studio, labelme, pascal_text, table, voc, yolo
from boxseek.data.labels import Annotations, ImageLabels, Units
from boxseek.data.layout import Layout
from boxseek.data.parsing import mentions
from boxseek.data.problems import Fault, Problem, some


class Format(Protocol):
    """A module that reads one format: `read(layout, find(layout))`."""

    NAME: str

    def find(self, layout: Layout) -> list[Path]:
        """The files that are in this format, if any."""

    def read(self, layout: Layout, files: list[Path]) -> Annotations: ...


# Converting leaves a labelling tool's own files beside those for training, which then go first.
_FOR_TRAINING: tuple[Format, ...] = (voc, coco, yolo, pascal_text)
FORMATS: tuple[Format, ...] = (*_FOR_TRAINING, labelme, cvat, label_studio, table)
_SUFFIXES = (".json", ".yaml", ".yml", ".xml", *table.SUFFIXES)


def read_annotations(path: Path) -> tuple[str, Annotations]:
    """The name of the one format at an absolute path, and its labels."""
    if not path.exists():
        raise DataError(f"{path}: no such file or folder. Give a data set's path, or `voc2007`.")
    if not path.is_dir() and path.suffix.lower() not in _SUFFIXES:
        raise DataError(
            f"{path}: is not a data set. Give a folder (unpack an archive first), "
            "or a JSON, YAML, XML or CSV file of labels."
        )
    layout = Layout(path)
    present = {reader: files for reader in FORMATS if (files := reader.find(layout))}
    # Blank files count only where there are no others: a set of nothing but backgrounds.
    present = {r: f for r, f in present.items() if any(mentions(x, r"\S") for x in f)} or present
    reader = _choose(layout, present)
    files = present.pop(reader)
    if len(homes := layout.data_set_folders(files)) > 1:
        raise DataError(f"{path}: holds several data sets: {some(homes)}. Give the path of one.")

    found = reader.read(layout, files)
    labelled_elsewhere: set[Path] = set()
    for other, unread in present.items():
        found.problems.append(Problem(Fault.OTHER_FORMAT, unread[0], f"is {other.NAME}."))
        if found.bare_is_background and found.unlabelled:
            with suppress(DataError):
                images = other.read(layout, unread).images
                labelled_elsewhere |= {image for image in images if images[image].objects}
    _settle_unlabelled(found, labelled_elsewhere)
    return reader.NAME, found


def _choose(layout: Layout, present: dict[Format, list[Path]]) -> Format:
    readers = [reader for reader in present if reader in _FOR_TRAINING] or list(present)
    if len(readers) == 1:
        return readers[0]
    if readers:
        places = [f"{reader.NAME} in {os.path.commonpath(present[reader])}" for reader in readers]
        raise DataError(
            f"{layout.path}: holds {' and '.join(places)}. "
            "Give the path of one, or move the rest away."
        )
    if layout.path in layout.files(".json"):
        coco.read_document(layout.path)  # raises what keeps it from being COCO
    others = [file.name for file in layout.files(*_SUFFIXES, ".txt")]
    raise DataError(
        f"{layout.path}: holds {len(layout.images):,} images and no labels that belong to them in "
        f"{some([reader.NAME for reader in FORMATS], len(FORMATS))}. "
        + (f"Not recognised: {some(others)}. " if others else "")
        + "Give the folder that holds both images and labels, or export the labels in one of "
        "those formats."
    )


def _settle_unlabelled(found: Annotations, labelled_elsewhere: set[Path]) -> None:
    """Take an image without labels for background only where nothing suggests it has some."""
    folders = set()
    if found.bare_is_background:
        # A label file that found no image may be the misnamed one of any image near it.
        strays = {p.file.parent for p in found.problems if p.fault is Fault.MISSING_IMAGE}
        served = {(image.parent, labels.file.parent) for image, labels in found.images.items()}
        folders = {images for images, _ in served}
        folders -= {images for images, labels in served if labels in strays}
    # `a.heic` beside a labelled `a.jpg` is its original, and shows the same objects.
    stems = {image.with_suffix("") for image in (*found.images, *labelled_elsewhere) if folders}
    for image in found.unlabelled:
        if image.parent in folders and image.with_suffix("") not in stems:
            found.images[image] = ImageLabels(image, [], Units.FRACTIONS)
            found.problems.append(Problem(Fault.ASSUMED_BACKGROUND, image))
        else:
            found.problems.append(Problem(Fault.UNLABELLED_IMAGE, image))
