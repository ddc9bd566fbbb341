"""An animated GIF of the searches behind some detections."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageEnhance

from boxseek.common.detections import Detections, Trajectory
from boxseek.data.drawing import class_colour, draw_boxes
from boxseek.data.lettering import Line
from boxseek.report.wording import action_names

SIDE = 480
MIN_WIDTH = 320  # for the caption
CAPTION_HEIGHT, FONT_SIZE = 34, 15
SOLO_SEARCHES = 4  # played one by one; the rest play all at once
MAX_LABELS = 12
MAX_COLOURED_CLASSES = 40  # any more take the nearest colour
MAX_STEPS = 14  # a longer search is shown with some steps left out
GLIDE = (0.35, 0.8)  # how far a move has come in the frames between two steps
GLIDE_MS, STEP_MS, FOUND_MS, END_MS = 40, 260, 600, 2600

_PAPER, _INK, _MUTED = (24, 24, 27), (255, 255, 255), (140, 140, 150)

Frames = Iterator[tuple[Image.Image, int]]  # with the milliseconds that each stays


def write_search_gif(
    picture: Image.Image, found: Detections, labels: Sequence[str], file: Path | BinaryIO
) -> None:
    """Play the most confident searches one by one, and the rest together.

    `picture` is upright RGB, and `labels` has one text a detection. Without trajectories the boxes
    appear in turn, and without detections the GIF is a still.
    """
    stage = _Stage(picture, found, labels)
    frames, durations = zip(*stage.frames(), strict=True)
    frames[0].save(
        file, "GIF", save_all=True, append_images=frames[1:], duration=list(durations), loop=0
    )


class _Stage:
    def __init__(self, picture: Image.Image, found: Detections, labels: Sequence[str]) -> None:
        self._found, self._labels = found, labels
        self._scale = SIDE / max(picture.size)
        width, height = (max(1, round(side * self._scale)) for side in picture.size)
        lit = picture.resize((width, height), reducing_gap=2)
        dim = ImageEnhance.Brightness(lit).enhance(0.55)
        self._size = max(width, MIN_WIDTH), height + CAPTION_HEIGHT
        self._palette, natural = _palettes(lit, dim, found.class_id)
        # Dithered once, so that unchanged pixels are equal in every frame and compress away.
        self._lit, self._dim = (one.quantize(palette=natural).convert("RGB") for one in (lit, dim))

    def frames(self) -> Frames:
        count = len(self._found)
        turns = [range(row, row + 1) for row in range(min(count, SOLO_SEARCHES))]
        if count > SOLO_SEARCHES:
            turns.append(range(SOLO_SEARCHES, count))
        for rows in turns:
            title = self._labels[rows[0]] if len(rows) == 1 else f"{len(rows)} more"
            if self._found.trajectories:
                searches = [self._found.trajectories[row] for row in rows]
                yield from self._play(rows, searches, title)
                if len(rows) == 1 and 0 <= searches[0].detection_step < len(searches[0].action) - 1:
                    title += f", from step {searches[0].detection_step + 1}"
                scene = self._spotlit(self._found.xyxy[rows])
            else:
                scene = self._lit
            yield self._captioned(self._with_found(scene, rows.stop), title), FOUND_MS
        summary = f"{count} found" if count else "Nothing found"
        yield self._captioned(self._with_found(self._lit, count), summary), END_MS

    def _play(self, rows: range, searches: Sequence[Trajectory], title: str) -> Frames:
        def frame(boxes: NDArray[np.floating], step: int) -> Image.Image:
            scene = self._with_found(self._spotlit(boxes), rows.start)
            draw = ImageDraw.Draw(scene)
            for corners in self._corners(boxes):
                draw.rectangle(corners, outline=_INK, width=2 if len(rows) == 1 else 1)
            return self._captioned(scene, title, (searches[0], step) if len(rows) == 1 else None)

        longest = max(len(search.action) for search in searches)
        steps = np.linspace(0, longest - 1, min(longest, MAX_STEPS)).round().astype(int).tolist()
        stops = [np.stack([s.xyxy[min(step, len(s.xyxy) - 1)] for s in searches]) for step in steps]
        for index, (step, boxes) in enumerate(zip(steps, stops, strict=True)):
            yield frame(boxes, step), STEP_MS
            if index + 1 < len(stops) and len(rows) == 1:
                for share in GLIDE:
                    yield frame(boxes + share * (stops[index + 1] - boxes), step), GLIDE_MS

    def _corners(self, boxes: NDArray[np.floating]) -> list[tuple[int, int, int, int]]:
        scaled = (boxes * self._scale).round().astype(int).tolist()
        return [(x1, y1, max(x1, x2 - 1), max(y1, y2 - 1)) for x1, y1, x2, y2 in scaled]

    def _spotlit(self, boxes: NDArray[np.floating]) -> Image.Image:
        scene = self._dim.copy()
        for corners in self._corners(boxes):
            scene.paste(self._lit.crop(corners), corners[:2])
        return scene

    def _with_found(self, scene: Image.Image, count: int) -> Image.Image:
        labels = [label if row < MAX_LABELS else "" for row, label in enumerate(self._labels)]
        found = self._found[:count]
        return draw_boxes(scene, found.xyxy * self._scale, found.class_id, labels[:count])

    def _captioned(
        self, scene: Image.Image, title: str, moment: tuple[Trajectory, int] | None = None
    ) -> Image.Image:
        """The title on the left; at a `moment` of a search, its action and Q-values as well."""
        frame = Image.new("RGB", self._size, _PAPER)
        frame.paste(scene, ((frame.width - scene.width) // 2, 0))
        draw, middle = ImageDraw.Draw(frame), frame.height - CAPTION_HEIGHT // 2
        Line(title, FONT_SIZE).draw(draw, 12, middle, _INK)
        if moment:
            search, step = moment
            q, action = np.nan_to_num(search.q_values[step]), search.action[step]
            left = frame.width - 10 - 7 * len(q)
            draw.rectangle((left - 76, scene.height, *frame.size), _PAPER)  # over a long title
            name = Line(action_names(search)[step], FONT_SIZE)
            name.draw(draw, left - 10 - name.width, middle, _INK)
            heights = (2 + 16 * (q - q.min()) / (np.ptp(q) or 1)).round().tolist()
            for index, height in enumerate(heights):
                bar = left + 7 * index, middle + 9 - height, left + 7 * index + 4, middle + 9
                draw.rectangle(bar, _INK if index == action else _MUTED)
        return frame.quantize(palette=self._palette, dither=Image.Dither.NONE)


def _palettes(
    lit: Image.Image, dim: Image.Image, class_id: NDArray[np.int64]
) -> tuple[Image.Image, Image.Image]:
    """The palette of every frame, and the part of it that holds the picture's own colours.

    Dithering with the boxes' and captions' colours too would speckle the picture. The whole has
    255 entries, which leaves one index for pixels that are unchanged from the frame before.
    """
    greys = [(level,) * 3 for level in (0, 64, 104, 180, 220)]
    classes = list(dict.fromkeys(class_id.tolist()))[:MAX_COLOURED_CLASSES]
    inks = [_PAPER, _INK, _MUTED, *greys, *map(class_colour, classes)]
    both = Image.fromarray(np.vstack([np.asarray(lit), np.asarray(dim)])[::3, ::3])
    natural = both.quantize(255 - len(inks), Image.Quantize.MAXCOVERAGE, kmeans=200)
    whole = Image.new("P", (1, 1))
    whole.putpalette([*(channel for ink in inks for channel in ink), *(natural.getpalette() or ())])
    return whole, natural
