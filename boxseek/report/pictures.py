"""Compressed pictures to embed in the page, and galleries of them."""

import base64
import io
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxseek.common.images import read_image
from boxseek.data.dataset import Dataset, Sample
from boxseek.report.section import Section

TILE_SIDE = 256
TILE_BYTES = 9000
SCENE_SIDE = 960
SCENE_BYTES = 80_000
CONTEXT = 1.3  # a close-up's side, as a multiple of the extent of its boxes


class Outline(NamedTuple):
    xyxy: NDArray[np.floating]  # in the pixels of the tile's `view`
    kind: str  # `truth` or `detection`


@dataclass(frozen=True)
class Scene:
    """A whole picture with all its labels."""

    image: int  # its index in the data set
    sample: Sample
    source: str  # from `embed`
    names: list[str]  # of each label

    @classmethod
    def of(cls, dataset: Dataset, image: int, most_bytes: int) -> Self:
        sample, most_bytes = dataset[image], min(most_bytes, SCENE_BYTES)
        # About the largest that fits, which spares `embed` most of its tries.
        side = min(SCENE_SIDE, round(4.5 * math.sqrt(most_bytes)))
        picture, _ = read_image(sample.path, at_least=side)
        names = [
            dataset.classes[class_id] + (" (ignored)" if difficult else "")
            for class_id, difficult in zip(sample.class_id, sample.difficult, strict=True)
        ]
        return cls(image, sample, embed(picture, side, most_bytes), names)

    @property
    def counts(self) -> list[tuple[str, int]]:
        return Counter(self.names).most_common()


@dataclass(frozen=True)
class Tile:
    source: str  # from `embed`
    title: str
    caption: str = ""
    group: str = ""  # the class that the gallery's menu filters it by, if any
    tone: str = "grey"
    view: Sequence[float] = (0, 0, 1, 1)  # the corners of what `source` shows
    outlines: Sequence[Outline] = ()
    scene: Scene | None = None  # the picture that it was cut from


class Gallery(NamedTuple):
    title: str
    note: str
    tiles: Sequence[Tile]
    cases: Mapping[str, int] | None = None  # in each group, if the tiles show only some

    @property
    def totals(self) -> Mapping[str, int]:
        return self.cases or Counter(tile.group for tile in self.tiles)


def picture_section(anchor: str, title: str, galleries: Sequence[Gallery]) -> Section:
    """Galleries, with a menu that narrows them to one group."""
    scenes = {t.scene.image: t.scene for gallery in galleries for t in gallery.tiles if t.scene}
    groups = sorted({group for gallery in galleries for group in gallery.totals} - {""})
    values = {"galleries": galleries, "groups": groups, "scenes": list(scenes.values())}
    return Section(anchor, title, "pictures.html", values)


def embed(picture: Image.Image, side: int = TILE_SIDE, most_bytes: int = TILE_BYTES) -> str:
    """A data URL. The picture loses quality, and then size, until it fits in `most_bytes`."""
    picture, quality = picture.copy(), 70
    while True:
        picture.thumbnail((side, side))
        picture.save(file := io.BytesIO(), "WEBP", quality=quality, method=1)
        if file.tell() <= most_bytes or side < 16:
            return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"
        side, quality = (side, 40) if quality > 40 else (int(0.8 * max(picture.size)), quality)


def close_up(sample: Sample, boxes: NDArray[np.floating]) -> tuple[str, list[float]]:
    """A crop around `boxes` as a data URL, and its corners. It is square if the image allows."""
    size = np.array([sample.width, sample.height])
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    sides = np.minimum(max(CONTEXT * (high - low).max(), size.max() / 8), size)
    corner = np.clip((low + high - sides) / 2, 0, size - sides)
    view = np.concatenate([corner, corner + sides])

    picture, _ = read_image(sample.path, at_least=math.ceil(TILE_SIDE * size.min() / sides.max()))
    part = picture.crop(tuple(view * np.tile(picture.size / size, 2)))
    return embed(part), view.tolist()
