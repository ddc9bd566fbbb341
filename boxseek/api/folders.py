"""Prediction over files and folders, where one bad image must not cost the rest."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from boxseek.common.errors import ConfigError, DataError
from boxseek.common.images import IMAGE_SUFFIXES, read_image
from boxseek.common.walking import find_files
from boxseek.data.drawing import draw_boxes, encode
from boxseek.data.layout import absolute
from boxseek.data.outputs import OutputFolder, output_names
from boxseek.data.results import Prediction

if TYPE_CHECKING:
    from boxseek.api.detector import Detector

MAX_JPEG_SIDE = 65_500
_VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".flv", ".h264", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv"),
}

Note = Callable[[str], None]
Writer = Callable[[Prediction], None]


def list_images(paths: Sequence[Path], outputs: Sequence[Path], note: Note) -> list[Path]:
    """Each image once. Videos are named to `note`.

    What an earlier run wrote to one of the `outputs` is left out of a folder's images, so that
    `predict . --draw out` can be repeated.
    """
    images: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise DataError(f"{path}: no such file or folder.")
        found = [path]
        if path.is_dir():
            files = find_files(path)
            for video in (file for file in files if file.suffix.lower() in _VIDEO_SUFFIXES):
                note(f"Skipped: {video}: is a video. Save its frames as images first.")
            found = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
            for folder in outputs:
                found = _without_outputs(found, path, folder)
        if not found:
            raise DataError(f"{path}: holds no images.")
        for file in found:
            images.setdefault(absolute(file), file)
    return list(images.values())


def predict_files(
    detector: "Detector",
    files: Sequence[Path],
    confidence: float | None,
    writers: Sequence[Writer],
    note: Note,
    *,
    faint: bool = False,
) -> Iterator[bool]:
    """Give each file's prediction to every writer, and yield whether all went well.

    Whatever is skipped is named to `note`. With `faint`, predictions also carry the detections
    under the model's own threshold; a `confidence` that is given cuts those too.
    """
    least = detector.confidence if confidence is None else confidence
    outcomes = detector.stream(files, 0 if faint and confidence is None else least)
    for file, outcome in zip(files, outcomes, strict=True):
        if isinstance(outcome, DataError):
            note(f"Skipped: {outcome}")
            yield False
            continue
        if _has_more_frames(file):
            note(f"Skipped: {file}: every frame or page but the first. Save them as images first.")
        found = outcome.detections
        kept = found.confidence >= least
        prediction = Prediction(file, outcome.size, found[kept], found[~kept])
        written = [_try_writing(write, prediction, note) for write in writers]
        yield all(written)


def picture_writers(
    folder: Path, files: Sequence[Path], classes: Sequence[str], *, gif: bool = False
) -> list[Writer]:
    """Writers for `--draw` and `--gif`. Raises unless all of their files may be written."""
    if folder.resolve() in {parent.resolve() for parent in {file.parent for file in files}}:
        raise ConfigError(f"{folder}: holds images to detect in. Choose another folder for --draw.")
    out, names = OutputFolder(folder), output_names(files, ".jpg")
    suffixes = [".jpg", ".gif"] if gif else [".jpg"]
    planned = [name.with_suffix(suffix) for name in names.values() for suffix in suffixes]
    if clashes := {(folder / name).resolve() for name in planned} & set(map(Path.resolve, files)):
        raise ConfigError(f"--draw would overwrite {min(clashes)}. Choose another folder.")
    out.claim(planned)

    def draw(one: Prediction) -> None:
        found = one.detections
        drawn = draw_boxes(read_image(one.image)[0], found.xyxy, found.class_id, captions(one))
        drawn.thumbnail((MAX_JPEG_SIDE, MAX_JPEG_SIDE))
        out.write(names[one.image], encode(drawn, "JPEG"))

    def animate(one: Prediction) -> None:
        from boxseek.report.animation import write_search_gif  # imports the agent, and so torch

        picture, _ = read_image(one.image)
        with out.create(names[one.image].with_suffix(".gif")) as file:
            write_search_gif(picture, one.detections, captions(one), file)

    def captions(one: Prediction) -> list[str]:
        pairs = zip(one.detections.class_id, one.detections.confidence, strict=True)
        return [f"{classes[class_id]} {confidence:.2f}" for class_id, confidence in pairs]

    return [draw, animate] if gif else [draw]


def _without_outputs(files: list[Path], searched: Path, folder: Path) -> list[Path]:
    top, target = searched.resolve(), folder.resolve()
    if not target.is_relative_to(top):
        return files
    out, inside = OutputFolder(folder), searched / target.relative_to(top)
    ours = {f for f in files if f.is_relative_to(inside) and out.wrote(f.relative_to(inside))}
    return [file for file in files if file not in ours] or files


def _try_writing(write: Writer, prediction: Prediction, note: Note) -> bool:
    try:
        write(prediction)
    except DataError as error:
        note(f"Skipped: {error}")
    except MemoryError:
        note(f"Skipped: {prediction.image}: there is not enough memory to draw or export it.")
    else:
        return True
    return False


def _has_more_frames(file: Path) -> bool:
    # The first frame has been read, so damage after it is no reason to stop.
    with suppress(Exception), Image.open(file) as image:
        # A phone's JPEG opens as MPO, whose other frames are previews and depth maps.
        return image.format != "MPO" and getattr(image, "is_animated", False)
    return False
