"""Predictions as COCO JSON: a list of results to score, and a data set for labelling tools."""

import itertools
import json
import os
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from boxseek.common.errors import DataError
from boxseek.data.dataset import class_key
from boxseek.data.formats import coco
from boxseek.data.outputs import OutputFolder, relative_paths
from boxseek.data.problems import some
from boxseek.data.results import Prediction, coco_image_keys, to_records

RESULTS, ANNOTATIONS = Path("results.json"), Path("annotations.json")
CVAT_ARCHIVE = Path("cvat.zip")
_SAVING_SHARE = 0.02  # of the run's time, at most, goes on rewriting the files
_MIN_SAVE_SECONDS = 1

_Entry = dict[str, Any]


@contextmanager
def export_coco(
    out: OutputFolder,
    images: Sequence[Path],
    classes: Sequence[str],
    category_ids: Mapping[str, Any],
    ids_from: Path | None,
) -> Iterator[Callable[[Prediction], None]]:
    image_ids: Sequence[Any] = range(1, len(images) + 1)
    if ids_from is not None:
        image_ids, category_ids = _ids_in(ids_from, images, classes)
    entries = {
        image: {"id": id_, "file_name": name.as_posix()}
        for image, id_, name in zip(images, image_ids, relative_paths(images), strict=True)
    }
    # CVAT takes category 0 to mean "no label", so then it gets a renumbered copy.
    for_cvat = any(category_ids[name] == 0 for name in classes)
    out.claim([RESULTS, ANNOTATIONS, *([CVAT_ARCHIVE] if for_cvat else [])])
    with out.scratch() as spool:
        writer = _Writer(out, spool, entries, classes, category_ids)
        try:
            yield writer.add
        finally:
            writer.save()
            if for_cvat:
                writer.save_for_cvat()


class _Writer:
    """Keeps the predictions on disk, and rewrites the files from them now and then.

    The spool has a line for each image: its entry, its records and its faint records.
    """

    def __init__(
        self,
        out: OutputFolder,
        spool: IO[bytes],
        entries: Mapping[Path, _Entry],
        classes: Sequence[str],
        category_ids: Mapping[str, Any],
    ) -> None:
        self._out, self._spool, self._entries = out, spool, entries
        self._classes, self._category_ids = classes, category_ids
        self._lines, self._next_save = 0, time.monotonic()

    def add(self, one: Prediction) -> None:
        image = self._entries[one.image] | {"width": one.size[0], "height": one.size[1]}
        parts = [to_records(one.image, part, self._classes) for part in (one.detections, one.faint)]
        self._spool.seek(0, os.SEEK_END)
        self._spool.write(f"{json.dumps([image, *parts])}\n".encode())
        self._lines += 1
        if (start := time.monotonic()) >= self._next_save:
            self.save()
            took = time.monotonic() - start
            self._next_save = start + max(_MIN_SAVE_SECONDS, took / _SAVING_SHARE)

    def save(self) -> None:
        # The names let `evaluate --detections` read the results with no table of ids.
        results = (
            _result(image, record, self._category_ids) | {k: record[k] for k in ("image", "class")}
            for image, kept, faint in self._spooled()
            for record in kept + faint
        )
        with self._out.create(RESULTS) as file:
            file.writelines(_json_array(results))
        with self._out.create(ANNOTATIONS) as file:
            file.writelines(self._data_set(self._category_ids))

    def save_for_cvat(self) -> None:
        ids = {name: id_ for id_, name in enumerate(self._category_ids, start=1)}
        with (
            self._out.create(CVAT_ARCHIVE) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open("annotations/instances_default.json", "w") as member,
        ):
            member.writelines(self._data_set(ids))

    def _data_set(self, category_ids: Mapping[str, Any]) -> Iterator[bytes]:
        results = (
            _result(image, record, category_ids)
            for image, kept, _ in self._spooled()
            for record in kept
        )
        yield b'{"info": {}, "licenses": [], "categories": '
        yield from _json_array(
            {"id": id_, "name": name, "supercategory": ""} for name, id_ in category_ids.items()
        )
        yield b', "images": '
        yield from _json_array(image for image, _, _ in self._spooled())
        yield b', "annotations": '
        yield from _json_array(itertools.starmap(_annotation, enumerate(results, start=1)))
        yield b"}"

    def _spooled(self) -> Iterator[Any]:
        self._spool.seek(0)
        yield from map(json.loads, itertools.islice(self._spool, self._lines))


def _result(image: _Entry, record: _Entry, category_ids: Mapping[str, Any]) -> _Entry:
    x1, y1, x2, y2 = record["xyxy"]
    return {
        "image_id": image["id"],
        "category_id": category_ids[record["class"]],
        "bbox": [x1, y1, round(x2 - x1, 4), round(y2 - y1, 4)],
        "score": record["confidence"],
    }


def _annotation(id_: int, result: _Entry) -> _Entry:
    _, _, width, height = result["bbox"]
    return {"id": id_, **result, "area": width * height, "iscrowd": 0, "segmentation": []}


def _json_array(items: Iterable[object]) -> Iterator[bytes]:
    yield b"["
    for index, item in enumerate(items):
        yield f"{', ' if index else ''}{json.dumps(item)}".encode()
    yield b"]"


def _ids_in(
    file: Path, images: Sequence[Path], classes: Sequence[str]
) -> tuple[list[Any], dict[str, Any]]:
    """The ids that a COCO file has for these images, and for each class."""
    document = coco.read_document(file)
    image_ids = [document.images[key]["id"] for key in coco_image_keys(file, document, images)]
    ids = {class_key(str(entry["name"])): entry["id"] for entry in document.categories.values()}
    if missing := [repr(name) for name in classes if class_key(name) not in ids]:
        raise DataError(f"{file}: has no id for {some(missing)}. Give the file that lists them.")
    return image_ids, {name: ids[class_key(name)] for name in classes}
