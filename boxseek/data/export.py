"""Predictions as label files, to correct in a labelling tool or to score with COCO's own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Literal

from boxseek.data.dataset import class_key
from boxseek.data.export_coco import export_coco
from boxseek.data.export_yolo import export_yolo
from boxseek.data.formats import voc
from boxseek.data.outputs import OutputFolder, output_names
from boxseek.data.results import Prediction

ExportFormat = Literal["coco", "voc", "yolo"]


def open_export(
    folder: Path,
    format: ExportFormat,
    images: Sequence[Path],
    classes: Sequence[str],
    declared_classes: Mapping[int, str],
    ids_from: Path | None = None,
) -> AbstractContextManager[Callable[[Prediction], None]]:
    """Gives a function that adds one prediction. However the block ends, the files are valid.

    Entering raises DataError, with nothing written, if any of the files can't or mustn't be.
    `declared_classes` are the data set's ids, and `ids_from` is a COCO file with others to use.
    """
    out = OutputFolder(folder)
    match format:
        case "coco":
            return export_coco(out, images, classes, _ids(classes, declared_classes, 1), ids_from)
        case "yolo":
            return export_yolo(out, images, classes, _ids(classes, declared_classes, 0))
        case "voc":
            return _export_voc(out, images, classes)


def _ids(classes: Sequence[str], declared: Mapping[int, str], first: int) -> dict[str, int]:
    """The id of each class. Those that the data set did not declare take the next free ones."""
    spelling = {class_key(name): name for name in (*declared.values(), *classes)}
    # Of two ids with one name the later wins: Roboflow's id 0 is a parent that no object uses.
    ids = {spelling[class_key(name)]: id_ for id_, name in sorted(declared.items()) if name.strip()}
    new = [name for name in classes if name not in ids]
    start = max(declared, default=first - 1) + 1
    return ids | {name: id_ for id_, name in enumerate(new, start)}


@contextmanager
def _export_voc(
    out: OutputFolder, images: Sequence[Path], classes: Sequence[str]
) -> Iterator[Callable[[Prediction], None]]:
    names = output_names(images, ".xml")
    out.claim(list(names.values()))
    yield lambda one: out.write(
        names[one.image], voc.to_xml(one.image.name, one.size, one.labels(classes))
    )
