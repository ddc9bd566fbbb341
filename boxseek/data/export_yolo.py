"""Predictions as YOLO text, laid out as Ultralytics, Label Studio and CVAT each read it."""

import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import yaml

from boxseek.common.errors import DataError
from boxseek.data.formats import yolo
from boxseek.data.layout import absolute
from boxseek.data.outputs import (
    OutputFolder,
    common_folder,
    output_names,
    refuse_clashes,
    relative_paths,
)
from boxseek.data.problems import some
from boxseek.data.results import Prediction

CONFIG, CVAT_ARCHIVE = Path("data.yaml"), Path("cvat.zip")
MAX_ID = 10_000  # YOLO lists every id from 0, so larger ones are renumbered


@contextmanager
def export_yolo(
    out: OutputFolder, images: Sequence[Path], classes: Sequence[str], ids: Mapping[str, int]
) -> Iterator[Callable[[Prediction], None]]:
    """A whole data set, or only label files if `out` is where the images' own labels belong."""
    if not all(0 <= id_ <= MAX_ID for id_ in ids.values()):
        ids = {name: index for index, name in enumerate(sorted(ids, key=ids.__getitem__))}
    by_id = {id_: " ".join(name.splitlines()) for name, id_ in ids.items()}
    names = {id_: by_id.get(id_, f"unused_{id_}") for id_ in range(max(by_id) + 1)}
    listing = "".join(f"{name}\n" for name in names.values()).encode()

    labels = output_names(images, ".txt", reserved=yolo.NAMES_FILE)
    top, copies = common_folder(images), {}
    if labels_only := _label_folder(top) == _label_folder(absolute(out.path)):
        # LabelImg looks for the list in each folder of labels.
        legends = {name.with_name(yolo.NAMES_FILE): listing for name in labels.values()}
    else:
        config = _config(names, train="images", val="images")
        legends = {Path(yolo.NAMES_FILE): listing, CONFIG: config}
        if top != absolute(out.path / "images"):
            # Label Studio looks in no subfolder, and knows suffixes in lower case only.
            labels = {image: Path("__".join(name.parts)) for image, name in labels.items()}
            refuse_clashes(labels.values())
            copies = {
                i: "images" / name.with_suffix(i.suffix.lower()) for i, name in labels.items()
            }
        labels = {image: "labels" / name for image, name in labels.items()}

    legends = {name: text for name, text in legends.items() if _read(out.path / name) != text}
    _refuse_renumbering(out, set(labels.values()), legends)
    to_copy = sum(i.stat().st_size for i, name in copies.items() if not (out.path / name).exists())
    archives = [] if labels_only else [CVAT_ARCHIVE]
    out.claim([*legends, *archives, *labels.values(), *copies.values()], to_copy)
    for name, text in legends.items():
        out.write(name, text)
    done = set()

    def add(one: Prediction) -> None:
        # The label goes first, because YOLO takes an image without one for background.
        out.write(labels[one.image], yolo.to_text(one.size, one.labels(classes), ids))
        if copies:
            _copy(one.image, out, copies[one.image])
        done.add(one.image)

    try:
        yield add
    finally:
        if not labels_only:
            frames = zip(images, relative_paths(images), strict=True)
            _write_for_cvat(out, names, {frame: labels[i] for i, frame in frames if i in done})


def _label_folder(folder: Path) -> list[str]:
    """Equal for a folder and itself, and for `images/val` and `labels/val`."""
    return ["labels" if part == "images" else part for part in folder.parts]


def _config(names: Mapping[int, str], **splits: str) -> bytes:
    """With no `path`, so that every tool starts from the file's own folder."""
    return yaml.safe_dump(splits | {"names": names}, sort_keys=False, allow_unicode=True).encode()


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _refuse_renumbering(
    out: OutputFolder, labels: set[Path], legends: Mapping[Path, bytes]
) -> None:
    """A new list of classes would change the meaning of label files that stay."""
    if any(name.name == yolo.NAMES_FILE and out.wrote(name) for name in legends):
        found = (file.relative_to(out.path) for file in out.path.rglob("*.txt"))
        if others := [
            name for name in found if name not in labels and name.name != yolo.NAMES_FILE
        ]:
            raise DataError(
                f"{out.path}: holds labels for other classes, such as {some(others, 1)}. "
                "Choose another folder."
            )


def _copy(image: Path, out: OutputFolder, name: Path) -> None:
    """Not a link, through which Ultralytics would rewrite a JPEG that it finds faulty."""
    try:
        source = image.open("rb")
    except OSError as error:
        raise DataError(f"{image}: can't be copied ({error.strerror}).") from error
    with source, out.create(name) as file:
        shutil.copyfileobj(source, file)


def _write_for_cvat(
    out: OutputFolder, names: Mapping[int, str], labels: Mapping[Path, Path]
) -> None:
    """CVAT takes a zip, and needs the subset folder that Label Studio can't have."""
    with out.create(CVAT_ARCHIVE) as file, zipfile.ZipFile(file, "w") as archive:
        frames = {_as_utf8(frame): label for frame, label in labels.items()}
        archive.writestr(CONFIG.name, _config(names, train="train.txt"))
        archive.writestr("train.txt", "".join(f"images/train/{frame}\n" for frame in frames))
        # CVAT tells frames apart by their stems alone.
        stems = {
            Path(frame).with_suffix(".txt").as_posix(): label for frame, label in frames.items()
        }
        for stem, label in stems.items():
            archive.write(out.path / label, f"labels/train/{stem}")


def _as_utf8(path: Path) -> str:
    return path.as_posix().encode(errors="replace").decode()
