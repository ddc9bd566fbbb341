"""Recognising a data set's format from its path."""

import os
from pathlib import Path
from typing import Protocol

from boxseek.common.errors import DataError
from boxseek.data.formats import coco, pascal_text, voc, yolo
from boxseek.data.labels import Annotations
from boxseek.data.layout import Layout
from boxseek.data.pairing import images_without_labels
from boxseek.data.problems import Fault, Problem, some


class Format(Protocol):
    """A module that reads one format: `read(layout, find(layout))`."""

    NAME: str

    def find(self, layout: Layout) -> list[Path]:
        """The files that are in this format, if any."""

    def read(self, layout: Layout, files: list[Path]) -> Annotations: ...


FORMATS: tuple[Format, ...] = (voc, coco, yolo, pascal_text)


def read_annotations(path: Path) -> tuple[str, Annotations]:
    """The name of the one format at an absolute path, and its labels."""
    if not path.exists():
        raise DataError(f"{path}: no such file or folder. Give a data set's path, or `voc2007`.")
    if not path.is_dir() and path.suffix.lower() not in (".json", ".yaml", ".yml"):
        raise DataError(
            f"{path}: is not a data set. Give a folder (unpack an archive first), "
            "a COCO JSON file or a YOLO YAML file."
        )
    layout = Layout(path)
    candidates = [(reader, files) for reader in FORMATS if (files := reader.find(layout))]
    if not candidates:
        raise DataError(
            f"{path}: holds {len(layout.images):,} images and no labels that belong to them in "
            f"{some([reader.NAME for reader in FORMATS])}. Give the folder that holds both images "
            "and labels, or export the labels in one of those formats."
        )
    if len(candidates) > 1:
        places = [f"{reader.NAME} in {os.path.commonpath(files)}" for reader, files in candidates]
        raise DataError(
            f"{path}: holds {' and '.join(places)}. Give the path of one, or move the rest away."
        )
    reader, files = candidates[0]
    if len(homes := layout.data_set_folders(files)) > 1:
        raise DataError(f"{path}: holds several data sets: {some(homes)}. Give the path of one.")

    found = reader.read(layout, files)
    if reader is not yolo and path.is_dir():  # YOLO has its own rule for such images
        unlabelled = images_without_labels(layout, found)
        found.problems += [Problem(Fault.UNLABELLED_IMAGE, image) for image in unlabelled]
    return reader.NAME, found
