"""What `predict --draw` writes: labelled pictures and videos, and animations of the searches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from PIL import Image

from boxseek.common.errors import ConfigError
from boxseek.common.images import read_image
from boxseek.common.video import is_video
from boxseek.common.video_writer import MAX_VIDEO_SIDE, write_video
from boxseek.data.drawing import draw_boxes, encode
from boxseek.data.outputs import OutputFolder, common_folder, output_names
from boxseek.data.results import Prediction

MAX_JPEG_SIDE = 65_500


class DrawnFolder:
    """A folder to draw `files` into. Making one raises unless every output may be written."""

    def __init__(
        self, folder: Path, files: Sequence[Path], classes: Sequence[str], *, gif: bool = False
    ) -> None:
        if folder.resolve() in {parent.resolve() for parent in {file.parent for file in files}}:
            raise ConfigError(
                f"{folder}: holds files to detect in. Choose another folder for --draw."
            )
        top = common_folder(files)
        images = output_names([file for file in files if not is_video(file)], ".jpg", top=top)
        videos = output_names([file for file in files if is_video(file)], ".mp4", top=top)
        self._out, self._names, self._classes = OutputFolder(folder), images | videos, classes
        gifs = [name.with_suffix(".gif") for name in images.values() if gif]
        planned, inputs = [*self._names.values(), *gifs], set(map(Path.resolve, files))
        if clashes := {(folder / name).resolve() for name in planned} & inputs:
            raise ConfigError(f"--draw would overwrite {min(clashes)}. Choose another folder.")
        self._out.claim(planned)
        self.image_writers = [self._write_picture, *([self._write_gif] if gif else [])]

    @contextmanager
    def video_writer(self, video: Path) -> Iterator[Callable[[Prediction], None]]:
        """Gives a function that adds a frame. If the user stops the run, those added are kept."""
        with ExitStack() as stack:
            file = stack.enter_context(self._out.create(self._names[video]))
            add, empty = stack.enter_context(write_video(file)), True

            def write(one: Prediction) -> None:
                nonlocal empty
                assert one.frame is not None
                add(self._draw(one.frame.image, one, MAX_VIDEO_SIDE), one.frame.seconds)
                empty = False

            try:
                yield write
            except (GeneratorExit, KeyboardInterrupt, BrokenPipeError):
                if not empty:
                    stack.close()  # as if the video had ended here
                raise

    def _write_picture(self, one: Prediction) -> None:
        drawn = self._draw(read_image(one.image)[0], one, MAX_JPEG_SIDE)
        self._out.write(self._names[one.image], encode(drawn, "JPEG"))

    def _write_gif(self, one: Prediction) -> None:
        from boxseek.report.animation import write_search_gif  # imports the agent, and so torch

        picture, _ = read_image(one.image)
        with self._out.create(self._names[one.image].with_suffix(".gif")) as file:
            write_search_gif(picture, one.detections, self._captions(one), file)

    def _draw(self, picture: Image.Image, one: Prediction, max_side: int) -> Image.Image:
        found = one.detections
        drawn = draw_boxes(picture, found.xyxy, found.class_id, self._captions(one))
        drawn.thumbnail((max_side, max_side))
        return drawn

    def _captions(self, one: Prediction) -> list[str]:
        pairs = zip(one.detections.class_id, one.detections.confidence, strict=True)
        return [f"{self._classes[class_id]} {confidence:.2f}" for class_id, confidence in pairs]
