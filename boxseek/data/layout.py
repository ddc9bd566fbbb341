"""Where a data set's files lie, and which image a name means."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

from boxseek.common.errors import DataError
from boxseek.common.images import IMAGE_SUFFIXES, PHONE_SUFFIXES, find_images
from boxseek.common.walking import find_files
from boxseek.data.naming import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    SPLITS,
    as_path,
    folder_split,
    is_mask_folder,
    spellings,
    split_in,
    stem_key,
)
from boxseek.data.problems import some


class Layout:
    """The files at a path that a user gave, listed once and only when they are needed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = path if path.is_dir() else path.parent
        # Given only the folder of labels, look for their images beside it.
        only_labels = self.folder.name.lower() in LABEL_FOLDERS and not find_images(self.folder)
        self.root = self.folder.parent if only_labels else self.folder
        self._splits: dict[Path, str | None] = {}

    @classmethod
    def of_images(cls, folder: Path, images: Iterable[Path]) -> Self:
        """A layout that knows only these images, which may lie outside `folder`."""
        layout = cls(folder)
        layout.images = list(images)
        return layout

    def files(self, *suffixes: str) -> list[Path]:
        """The files with these suffixes, at or under the given path."""
        if self.path != self.folder:
            return [self.path] if self.path.suffix.lower() in suffixes else []
        found = [file for suffix in suffixes for file in self._by_suffix.get(suffix, ())]
        if self.root == self.path:
            return found
        return [file for file in found if file.is_relative_to(self.path)]

    @cached_property
    def images(self) -> list[Path]:
        """Every picture, without segmentation masks."""
        depth = len(self.root.parts)
        return [
            image
            for suffix in sorted(IMAGE_SUFFIXES)
            for image in self._by_suffix.get(suffix, ())
            if not any(map(is_mask_folder, image.parts[depth:-1]))
        ]

    def has_image_for(self, file: Path) -> bool:
        return any(stem_key(name) in self._by_stem for name in spellings(file.stem))

    def image_at(self, name: str, near: Path) -> Path | None:
        """The image at the exact path `name`, from where the usual layouts start such paths."""
        home, own = near.parent, near.stem.removeprefix("instances_")
        splits = [top / middle / own for top in (home, self.root) for middle in ("", "images")]
        places = (folder / as_path(name) for folder in (home, *splits, home / "images"))
        # Unlike Path.is_file, this doesn't raise for a name that is too long.
        return next((absolute(place) for place in places if os.path.isfile(place)), None)  # noqa: PTH113

    def find_image(self, name: str, near: Path, *, written: str = "") -> Path | None:
        """The image that the file `near` calls `name`, a path whose folders may be stale.

        `written` is a file name that settles a tie between `a.jpg` and `a.png`.
        """
        split = self.split_of(near.parent)
        for wanted in map(as_path, spellings(name)):
            candidates = [
                image
                for image in self._by_stem.get(stem_key(wanted.name), ())
                if split is None or self.split_of(image.parent) in (None, split)
            ]
            if len(candidates) == 1:
                return candidates[0]
            if candidates:
                return self._best(candidates, wanted, near, as_path(written).name)
        return None

    def _best(self, candidates: list[Path], wanted: Path, near: Path, written: str) -> Path:
        split = split_in(near.stem)
        ranks = {
            image: (
                shared_start(image.parts[-2::-1], wanted.parts[-2::-1]),
                image.name.lower() == wanted.name.lower(),
                closeness(image, near),
                split is not None and self.split_of(image.parent) == split,
                image.parent.name.lower() in IMAGE_FOLDERS,
                image.name in (wanted.name, written),
                image.stem == wanted.name,
                image.suffix.lower() not in PHONE_SUFFIXES,  # people label the converted copy
            )
            for image in candidates
        }
        top = max(ranks.values())
        best = [image for image, rank in ranks.items() if rank == top]
        if len(best) > 1:
            raise DataError(f"{near}: '{wanted}' could be any of {some(best)}. Keep or rename one.")
        return best[0]

    def split_of(self, folder: Path) -> str | None:
        """The split that a folder belongs to by its name, or by that of one above it."""
        if folder not in self._splits:
            split = folder_split(folder.name)
            if not folder.is_relative_to(self.root):
                split = None
            elif folder != self.root:
                split = split or self.split_of(folder.parent)
            elif split and not _has_sibling_split(folder):
                split = None  # a whole data set in a folder that happens to be called `test`
            self._splits[folder] = split
        return self._splits[folder]

    def data_set_folders(self, label_files: Iterable[Path]) -> list[Path]:
        """The folders that each hold splits or a label folder of their own."""
        homes = set()
        for folder in {file.parent for file in label_files}:
            parts = folder.relative_to(self.root).parts
            for depth, part in enumerate(parts):
                if part.lower() in LABEL_FOLDERS | IMAGE_FOLDERS or folder_split(part):
                    homes.add(self.root.joinpath(*parts[:depth]))
                    break
        return sorted(homes)

    @cached_property
    def split_lists(self) -> list[Path]:
        """Text files that list a split's images: `train.txt`, or VOC's `ImageSets/Main`."""
        lists = []
        for file in self._by_suffix.get(".txt", ()):
            if file.parent.parent.name.lower() == "imagesets":
                # VOC also has a list for each class, `cow_train`, and lists for other tasks.
                of_class = "_" in file.stem and file.stem.rpartition("_")[2] in SPLITS
                if file.parent.name.lower() == "main" and not of_class:
                    lists.append(file)
            elif folder_split(file.stem) and not self.has_image_for(file):
                lists.append(file)
        return lists

    @cached_property
    def _by_suffix(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for file in find_files(self.root):
            files[file.suffix.lower()].append(file)
        return files

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        images = defaultdict(list)
        for image in self.images:
            images[stem_key(image.name)].append(image)
        return images


def absolute(path: Path) -> Path:
    """Without `..`, but with links kept: a linked image's labels lie beside the link."""
    return Path(os.path.normpath(path.absolute()))


def shared_start(a: Sequence[str], b: Sequence[str]) -> int:
    """How many leading parts two paths have in common."""
    differences = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))


def _has_sibling_split(folder: Path) -> bool:
    own = folder_split(folder.name)
    return any((folder.parent / name).is_dir() for name in SPLITS if SPLITS[name] != own)


def closeness(image: Path, file: Path) -> tuple[bool, int]:
    """Highest for one folder, then for mirrored ones such as `images/day1` and `labels/day1`."""
    a, b = image.parts[:-1], file.parts[:-1]
    return a == b, shared_start(a, b) + shared_start(a[::-1], b[::-1])
