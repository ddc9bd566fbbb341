"""Boxes drawn on pictures."""

import colorsys
import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from boxseek.common.errors import DataError
from boxseek.common.images import read_image, to_rgb
from boxseek.data.dataset import Dataset, Sample
from boxseek.data.lettering import Line
from boxseek.data.outputs import OutputFolder

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_SHEET_COLOUR = (24, 24, 27)
_TILE = (400, 300)
_GAP = 8
_CAPTION_HEIGHT = 22


def class_colour(class_id: int) -> tuple[int, int, int]:
    """Hues step by the golden ratio, which keeps any number of classes far apart."""
    hue = (0.58 + class_id * _GOLDEN_RATIO) % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, (0.8, 0.65, 0.9)[class_id % 3], 0.97)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw_boxes(
    image: Image.Image,
    xyxy: NDArray[np.floating],
    class_id: NDArray[np.integer],
    labels: Sequence[str],
) -> Image.Image:
    """An upright copy with the boxes on it, the first on top. `labels` has one text a box."""
    picture = to_rgb(image)
    scale = math.sqrt(picture.width * picture.height)
    stroke, font_size = max(2, round(scale / 220)), max(11, round(scale / 36))
    draw = ImageDraw.Draw(picture)
    corners = np.clip(xyxy, 0, picture.size * 2).round().astype(int).tolist()
    boxes = list(zip(corners, map(class_colour, class_id.tolist()), labels, strict=True))[::-1]
    for (x1, y1, x2, y2), colour, _ in boxes:
        outline = x1, y1, max(x1, x2 - 1), max(y1, y2 - 1)
        draw.rounded_rectangle(outline, radius=stroke, outline=colour, width=stroke)

    # Tags go on last, so that no outline crosses one.
    for (x1, y1, _, _), colour, label in boxes:
        if not (line := Line(label, font_size)).text:
            continue
        width, height = line.width + font_size * 0.7, font_size * 1.35
        left = max(0, min(x1, picture.width - width))
        top = y1 - height + stroke if y1 >= height else y1
        draw.rounded_rectangle((left, top, left + width, top + height), stroke, fill=colour)
        ink = "black" if np.dot(colour, (0.299, 0.587, 0.114)) > 140 else "white"
        line.draw(draw, left + (width - line.width) / 2, top + height / 2, ink)
    return picture


def encode(picture: Image.Image, format: str) -> bytes:
    """The bytes of a file in one of Pillow's formats."""
    buffer = io.BytesIO()
    picture.save(buffer, format, quality=90)
    return buffer.getvalue()


def claim_sheet(out: Path) -> str:
    """The image format that `out` names. Raises DataError if it can't or mustn't be written."""
    format = Image.registered_extensions().get(out.suffix.lower())
    if format is None or format not in Image.SAVE:
        raise DataError(f"{out}: is not the name of a picture. Name a .jpg or .png file.")
    OutputFolder(out.parent).claim([Path(out.name)])
    return format


def contact_sheet(dataset: Dataset, out: Path, *, limit: int = 24) -> None:
    """Save a grid of labelled images that shows every class that it has room for."""
    format = claim_sheet(out)
    if not (samples := _representatives(dataset, limit)):
        raise DataError(f"{out}: there are no images to draw.")
    columns = min(len(samples), 4)
    step_x, step_y = _TILE[0] + _GAP, _TILE[1] + _CAPTION_HEIGHT + _GAP
    size = columns * step_x + _GAP, math.ceil(len(samples) / columns) * step_y + _GAP
    sheet = Image.new("RGB", size, _SHEET_COLOUR)
    for index, sample in enumerate(samples):
        row, column = divmod(index, columns)
        sheet.paste(_tile(sample, dataset.classes), (_GAP + column * step_x, _GAP + row * step_y))
    try:
        content = encode(sheet, format)
    except (OSError, ValueError) as error:
        raise DataError(f"{out}: can't be written ({error}). Name a .jpg or .png file.") from error
    OutputFolder(out.parent).write(Path(out.name), content)


def _representatives(dataset: Dataset, limit: int) -> list[Sample]:
    """An image of each class, rarest first, and then images from all through the set."""
    example = {class_id: at for at, s in enumerate(dataset) for class_id in s.class_id.tolist()}
    counts = dataset.object_counts()
    chosen = [example[class_id] for class_id in sorted(example, key=lambda c: counts[c])]
    chosen += np.linspace(0, len(dataset) - 1, min(limit, len(dataset)), dtype=int).tolist()
    return [dataset[at] for at in sorted(list(dict.fromkeys(chosen))[:limit])]


def _tile(sample: Sample, classes: Sequence[str]) -> Image.Image:
    image, _ = read_image(sample.path, at_least=max(_TILE))
    scale = min(_TILE[0] / sample.width, _TILE[1] / sample.height)
    image = image.resize((math.ceil(sample.width * scale), math.ceil(sample.height * scale)))
    labels = [
        classes[class_id] + (" (ignored)" if difficult else "")
        for class_id, difficult in zip(sample.class_id, sample.difficult, strict=True)
    ]
    tile = Image.new("RGB", (_TILE[0], _TILE[1] + _CAPTION_HEIGHT), _SHEET_COLOUR)
    corner = (_TILE[0] - image.width) // 2, (_TILE[1] - image.height) // 2
    tile.paste(draw_boxes(image, sample.xyxy * scale, sample.class_id, labels), corner)
    caption = Line(sample.path.name[:56], 12)
    left, middle = max(0, _TILE[0] - caption.width) / 2, _TILE[1] + _CAPTION_HEIGHT / 2
    caption.draw(ImageDraw.Draw(tile), left, middle, "silver")
    return tile
