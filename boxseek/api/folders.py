"""Prediction over files and folders, where one bad file must not cost the rest."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from boxseek.api.drawn import DrawnFolder
from boxseek.common.errors import DataError
from boxseek.common.images import IMAGE_SUFFIXES, has_more_frames
from boxseek.common.video import VIDEO_SUFFIXES, Frame, is_video, read_video, video_seconds
from boxseek.common.walking import find_files
from boxseek.data.layout import absolute
from boxseek.data.outputs import OutputFolder
from boxseek.data.results import Prediction

if TYPE_CHECKING:
    from PIL.Image import Image

    from boxseek.api.detector import Detector, Seen

_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES

Writer = Callable[[Prediction], None]


class Progress(NamedTuple):
    share: float
    done: str  # such as "3 of 8 files"


def list_inputs(paths: Sequence[Path], outputs: Sequence[Path]) -> list[Path]:
    """Each image and video once.

    What an earlier run wrote to one of the `outputs` is left out of a folder's files, so that
    `predict . --draw out` can be repeated.
    """
    inputs: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise DataError(f"{path}: no such file or folder.")
        found = [path]
        if path.is_dir():
            found = [file for file in find_files(path) if file.suffix.lower() in _SUFFIXES]
            for folder in outputs:
                found = _without_outputs(found, path, folder)
        if not found:
            raise DataError(f"{path}: holds no images or videos.")
        for file in found:
            inputs.setdefault(absolute(file), file)
    return list(inputs.values())


class FilePredictor:
    """Detects in image and video files. What can't be done is named to `note`, and sets `failed`.

    With `faint`, predictions for images also carry the detections under the model's own threshold;
    a `confidence` that is given cuts those too.
    """

    def __init__(
        self,
        detector: "Detector",
        confidence: float | None,
        classes: Sequence[str] | None,
        note: Callable[[str], None],
        *,
        faint: bool = False,
    ) -> None:
        self._threshold = detector.confidence if confidence is None else confidence
        least = 0 if faint and confidence is None else self._threshold
        self._stream = partial(detector.stream, confidence=least, classes=classes)
        self._stream(())  # refuses an unknown class now, before any output is replaced
        self._note, self.failed = note, False

    def run(
        self,
        files: Sequence[Path],
        show: Writer,
        export: Writer | None = None,
        drawn: DrawnFolder | None = None,
    ) -> Generator[Progress, None, None]:
        """Yields after each image or frame. Closing it early leaves a playable drawn video."""
        writers = [show, *([export] if export else []), *(drawn.image_writers if drawn else [])]
        # The images share one stream, which keeps every core busy.
        outcomes = self._stream(file for file in files if not is_video(file))
        for done, file in enumerate(files):
            if is_video(file):
                with self._skipping(file), closing(self._video(file, show, drawn)) as steps:
                    for share, frames in steps:
                        yield Progress((done + share) / len(files), f"{frames} of {file.name}")
            else:
                self._image(file, next(outcomes), writers)
            yield Progress((done + 1) / len(files), f"{done + 1:,} of {len(files):,} files")

    def _image(self, file: Path, outcome: "Seen | DataError", writers: Sequence[Writer]) -> None:
        if isinstance(outcome, DataError):
            self._fail(f"Skipped: {outcome}")
            return
        if has_more_frames(file):
            self._note(
                f"Skipped: {file}: every frame or page but the first. Save them as images first."
            )
        prediction = self._prediction(file, outcome)
        for write in writers:
            with self._skipping(file):
                write(prediction)

    def _video(
        self, file: Path, show: Writer, drawn: DrawnFolder | None
    ) -> Generator[Progress, None, None]:
        length = video_seconds(file)
        waiting = deque[Frame]()  # `stream` reads a few frames ahead of its results
        damage: list[str] = []

        def pictures() -> Iterator["Image"]:
            for frame in read_video(file, warn=damage.append):
                waiting.append(frame)
                yield frame.image

        with drawn.video_writer(file) if drawn else nullcontext() as draw:
            for outcome in self._stream(pictures()):
                frame = waiting.popleft()
                if isinstance(outcome, DataError):
                    self._fail(f"Skipped: {file}, frame {frame.number}: {outcome}")
                    continue
                prediction = self._prediction(file, outcome, frame)
                show(prediction)
                if draw:
                    draw(prediction)
                share = min(frame.seconds / length, 1) if length else 0
                yield Progress(share, f"{frame.number + 1:,} frames")
        for complaint in damage:
            self._fail(complaint)

    def _prediction(self, file: Path, seen: "Seen", frame: Frame | None = None) -> Prediction:
        kept = seen.detections.confidence >= self._threshold
        return Prediction(file, seen.size, seen.detections[kept], seen.detections[~kept], frame)

    @contextmanager
    def _skipping(self, file: Path) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            self._fail(f"Skipped: {error}")
        except MemoryError:
            self._fail(f"Skipped: {file}: there is not enough memory to draw or export it.")

    def _fail(self, complaint: str) -> None:
        self.failed = True
        self._note(complaint)


def _without_outputs(files: list[Path], searched: Path, folder: Path) -> list[Path]:
    top, target = searched.resolve(), folder.resolve()
    if not target.is_relative_to(top):
        return files
    out, inside = OutputFolder(folder), searched / target.relative_to(top)
    ours = {f for f in files if f.is_relative_to(inside) and out.wrote(f.relative_to(inside))}
    return [file for file in files if file not in ours] or files
