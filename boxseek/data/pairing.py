"""Giving each label file its image, and each image its split."""

from collections.abc import Callable, Sequence
from pathlib import Path

from boxseek.common.errors import DataError
from boxseek.data.labels import Annotations, ImageLabels
from boxseek.data.layout import Layout, closeness
from boxseek.data.naming import folder_split, stem_key
from boxseek.data.parsing import read_lines
from boxseek.data.problems import Fault, Problem


def pair_with_images(
    layout: Layout, files: Sequence[Path], read: Callable[[Path], tuple[ImageLabels, str]]
) -> Annotations:
    """Read one label file an image. `read` also gives the image's name as the file has it.

    Files are paired by stem first, because the name inside goes stale when images are renamed.
    """
    found = Annotations()
    for file in files:
        try:
            labels, written = read(file)
        except DataError as error:
            found.problems.append(Problem.from_error(Fault.UNREADABLE_LABELS, file, error))
            continue
        image = layout.find_image(file.stem, file, written=written)
        if image is None and written:
            image = layout.find_image(written, file)
        if image is None:
            found.problems.append(Problem(Fault.MISSING_IMAGE, file, "no image has its name."))
            continue
        if rival := found.images.get(image):
            if _claim(rival.file, image) == _claim(file, image):
                raise DataError(f"{image}: both {rival.file} and {file} label it. Keep one.")
            loser, labels = sorted((rival, labels), key=lambda one: _claim(one.file, image))
            found.problems.append(Problem(Fault.MISSING_IMAGE, loser.file, "it has no image."))
        found.images[image] = labels
    return found


def images_without_labels(layout: Layout, found: Annotations) -> list[Path]:
    """Those that no label file claims, sound or not."""
    broken = {p.file.stem for p in found.problems if p.fault is Fault.UNREADABLE_LABELS}
    return [
        image for image in layout.images if image not in found.images and image.stem not in broken
    ]


def assign_splits(layout: Layout, found: Annotations) -> None:
    """Take the splits from list files where there are any, or else from folders' names."""
    for file in layout.split_lists:
        members = found.splits.setdefault(folder_split(file.stem) or file.stem.lower(), set())
        for entry in filter(None, read_lines(file)):
            if (image := layout.find_image(entry, file)) in found.images:
                members.add(image)
            else:
                found.problems.append(Problem(Fault.UNKNOWN_ENTRY, file, f"lists {entry!r}."))
    listed = {name for name, members in found.splits.items() if members}
    for image, labels in found.images.items():
        split = layout.split_of(image.parent) or layout.split_of(labels.file.parent)
        if split and not listed:
            found.splits.setdefault(split, set()).add(image)


def _claim(file: Path, image: Path) -> tuple[bool, tuple[bool, int]]:
    return stem_key(file.stem) == stem_key(image.name), closeness(image, file)
