"""A generated data set of patterned shapes on clutter, for the demo, tests and benchmarks."""

import colorsys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from boxseek.common.boxes import area, intersection
from boxseek.common.errors import DataError
from boxseek.data.formats import voc
from boxseek.data.labels import Label

Colour = tuple[int, ...]


def _outline(corners: int, inner: float = 1.0) -> NDArray[np.float64]:
    """[corners, 2] points that fill the unit square. An `inner` radius under 1 makes a star."""
    angles = np.arange(corners) * 2 * np.pi / corners
    radii = np.where(np.arange(corners) % 2, inner, 1.0)
    points = np.stack([np.sin(angles), -np.cos(angles)], axis=1) * radii[:, None]
    return np.asarray((points - points.min(axis=0)) / np.ptp(points, axis=0))


_SHAPES = {
    "disc": _outline(40),
    "star": _outline(10, inner=0.5),
    "block": np.array([(0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0)]),
    "triangle": _outline(3),
    "diamond": _outline(4),
}
_HUES = {"red": 0.0, "yellow": 0.14, "blue": 0.6, "green": 0.34}
_PATTERNS = ("plain", "striped", "dotted", "chequered")
MAX_CLASSES = len(_SHAPES) * len(_HUES) * len(_PATTERNS)

_MAX_OBJECTS = 4
_MAX_COVERED = 0.25  # of the smaller of two boxes
_BACKGROUND_EVERY = 12
_OVERSAMPLING = 2  # Pillow draws without anti-aliasing


@dataclass(frozen=True)
class _Kind:
    shape: str
    hue: str
    pattern: str

    @classmethod
    def numbered(cls, index: int) -> "_Kind":
        """Neighbours differ in shape, hue and pattern, and the first 80 are all distinct."""
        shapes, hues = list(_SHAPES), list(_HUES)
        lap = index // (len(shapes) * len(hues))
        pattern = _PATTERNS[(index + lap) % len(_PATTERNS)]
        return cls(shapes[index % len(shapes)], hues[index % len(hues)], pattern)

    @property
    def name(self) -> str:
        return f"{self.pattern} {self.hue} {self.shape}".removeprefix("plain ")


def write_shapes(
    folder: Path, train: int, val: int, *, seed: int = 0, size: int = 256, classes: int = 3
) -> None:
    """Write `train` + `val` images in VOC's layout. Their longer side is `size` pixels."""
    if not 1 <= classes <= MAX_CLASSES or size < 32:
        raise DataError(f"Shapes need 1 to {MAX_CLASSES} classes, and a size of 32 or more.")
    kinds = [_Kind.numbered(index) for index in range(classes)]
    images, labels, lists = (folder / n for n in ("JPEGImages", "Annotations", "ImageSets/Main"))
    for part in (images, labels, lists):
        part.mkdir(parents=True, exist_ok=True)

    for stream, (split, count) in enumerate({"train": train, "val": val}.items()):
        stems = [f"{split}_{index:06d}" for index in range(count)]
        for index, stem in enumerate(stems):
            rng = np.random.default_rng([seed, stream, index])
            # The first object takes the classes in turn, so that small sets have them all.
            cast = [kinds[index % classes]]
            cast += [kinds[i] for i in rng.integers(classes, size=rng.integers(_MAX_OBJECTS))]
            is_background = index % _BACKGROUND_EVERY == _BACKGROUND_EVERY - 1
            image, objects = _scene(rng, size, [] if is_background else cast)
            image.save(images / f"{stem}.jpg", quality=90)
            (labels / f"{stem}.xml").write_bytes(voc.to_xml(f"{stem}.jpg", image.size, objects))
        (lists / f"{split}.txt").write_text("".join(f"{stem}\n" for stem in stems))


def _scene(
    rng: np.random.Generator, size: int, cast: list[_Kind]
) -> tuple[Image.Image, list[Label]]:
    sides = rng.permutation([size, round(size * rng.uniform(0.75, 1))])
    canvas = _clutter(rng, sides * _OVERSAMPLING)
    boxes = np.zeros((0, 4), np.int64)
    objects = []
    for kind in cast:
        if (box := _place(rng, sides, boxes)) is not None:
            boxes = np.vstack([boxes, box])
            _paint(rng, canvas, kind, box * _OVERSAMPLING)
            objects.append(Label(kind.name, tuple(box.tolist())))
    return canvas.reduce(_OVERSAMPLING), objects


def _clutter(rng: np.random.Generator, sides: NDArray[np.int64]) -> Image.Image:
    """A blotchy wash under strokes, arcs and specks, none of which is an object."""
    wash = rng.integers(70, 190) + rng.integers(-35, 35, (5, 5, 3))
    canvas = Image.fromarray(wash.astype(np.uint8))
    canvas = canvas.resize((int(sides[0]), int(sides[1])), Image.Resampling.BILINEAR)
    draw, unit = ImageDraw.Draw(canvas), int(sides.max())
    for stroke in rng.integers(3, size=18):
        colour = _colour(rng.random(), rng.uniform(0.1, 0.7), rng.uniform(0.3, 0.95))
        corner = rng.uniform(-0.1, 1, 2) * sides
        width = max(1, round(unit * rng.uniform(0.004, 0.016)))
        if stroke == 0:
            draw.line([*corner, *(corner + rng.uniform(-0.5, 0.5, 2) * unit)], colour, width)
        elif stroke == 1:
            start, bounds = rng.uniform(0, 360), rng.uniform(0.1, 0.4, 2) * unit
            draw.arc([*corner, *(corner + bounds)], start, start + 150, colour, width)
        else:
            draw.ellipse([*corner, *(corner + rng.uniform(0.02, 0.07, 2) * unit)], colour)
    return canvas


def _place(
    rng: np.random.Generator, sides: NDArray[np.int64], taken: NDArray[np.int64]
) -> NDArray[np.int64] | None:
    """A random box that overlaps each of `taken` by at most `_MAX_COVERED`."""
    tries = 12
    scale = sides.min() * np.exp(rng.uniform(np.log(0.2), np.log(0.58), (tries, 1)))
    extent = (scale * np.exp(rng.uniform(-0.25, 0.25, (tries, 1)) * [1, -1])).astype(np.int64)
    corner = rng.integers(0, sides - extent + 1)
    boxes = np.hstack([corner, corner + extent])
    covered = intersection(boxes[:, None], taken) / np.minimum(area(boxes)[:, None], area(taken))
    fitting = boxes[(covered <= _MAX_COVERED).all(axis=1)]
    return fitting[0] if len(fitting) else None


def _paint(
    rng: np.random.Generator, canvas: Image.Image, kind: _Kind, box: NDArray[np.int64]
) -> None:
    x1, y1, x2, y2 = box.tolist()
    width, height = x2 - x1, y2 - y1
    hue = _HUES[kind.hue] + rng.uniform(-0.02, 0.02)
    sprite = Image.new("RGB", (width, height), _colour(hue, *rng.uniform(0.75, 1, 2)))
    accent = Image.fromarray(_pattern(kind.pattern, width, height))
    sprite.paste(_colour(hue, 1, 0.35), mask=accent)

    points = (_SHAPES[kind.shape] * (width - 1, height - 1)).ravel().tolist()
    rim = max(2, canvas.width // 80)
    ImageDraw.Draw(sprite).line(points + points[:2], _colour(hue, 1, 0.2), rim)
    mask = Image.new("1", sprite.size)
    ImageDraw.Draw(mask).polygon(points, fill=1)
    canvas.paste(sprite, (x1, y1), mask)


def _pattern(name: str, width: int, height: int) -> NDArray[np.bool_]:
    """[height, width]: where the darker shade goes."""
    x = np.linspace(0, 4, width, endpoint=False, dtype=np.float32)[None] % 1 - 0.5
    y = np.linspace(0, 4, height, endpoint=False, dtype=np.float32)[:, None] % 1 - 0.5
    match name:
        case "striped":
            return np.repeat(abs(y) < 0.17, width, axis=1)
        case "dotted":
            return np.asarray(x**2 + y**2 < 0.07)
        case "chequered":
            return np.asarray(x * y > 0)
    return np.zeros((height, width), bool)


def _colour(hue: float, saturation: float, value: float) -> Colour:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))
