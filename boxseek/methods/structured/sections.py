"""What a structured SVM has learnt, beside binary training (its paper's figures 3 and 4)."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxseek.common.images import read_image
from boxseek.common.windows import Window
from boxseek.data.dataset import Dataset, Sample
from boxseek.methods.structured.detection import StructuredPipeline
from boxseek.methods.structured.features import snap, weight_maps
from boxseek.report.page import write_report
from boxseek.report.pictures import Gallery, Outline, Tile, embed, picture_section
from boxseek.report.section import Section
from boxseek.report.tracing import Detect

MAX_CLASSES = 20
SIDE = 256
LEVELS = 8
RED, BLUE = np.array([225, 45, 40]), np.array([30, 95, 225])
Map = NDArray[np.float32]

_NOTES = {
    "Weight maps": "What each cell adds to a box's score: red adds, and blue takes away.",
    "Score by corner": (
        "The score as the box's top left corner moves, with its other corner held at the truth's. "
        "Tight contours round the true corner mean a sure position."
    ),
    "Score by centre": "The score as a box of the true size moves. Red is highest.",
}


def report(run: Path, pipeline: StructuredPipeline, detect: Detect) -> Path:
    return write_report(run, detect, images=0, extra=partial(weights_section, pipeline))


def weights_section(pipeline: StructuredPipeline, dataset: Dataset) -> Section:
    tiles: dict[str, list[Tile]] = {title: [] for title in _NOTES}
    for class_id, sample, row in _examples(pipeline, dataset):
        picture, size = read_image(sample.path, at_least=pipeline.size)
        window = Window.whole(size)
        features = pipeline.features([pipeline.prepare(picture, window)])[0]
        truth = snap(window.to_fractions(sample.xyxy[[row]]) * features.grid.corner, features.grid)[
            0
        ]
        picture.thumbnail((SIDE, SIDE))
        trained = {"structured": pipeline.model.classes[class_id].weights}
        if (binary := pipeline.binary_weights.get(str(class_id))) is not None:
            trained["binary"] = binary
        for training, weights in trained.items():
            cells = weight_maps(features, weights[None])[0]
            corner, centre = _score_slices(cells, truth)
            drawn = (
                _tinted(picture, cells),
                _contoured(picture, corner),
                _contoured(picture, centre),
            )
            name, outlines = dataset.classes[class_id], [Outline(sample.xyxy[row], "truth")]
            for gallery, one in zip(tiles.values(), drawn, strict=True):
                view = (0, 0, *size)
                gallery.append(Tile(embed(one), name, training, name, view=view, outlines=outlines))
    galleries = [Gallery(title, note, tiles[title]) for title, note in _NOTES.items()]
    return picture_section("weights", "Weights and scores", galleries)


def _examples(pipeline: StructuredPipeline, dataset: Dataset) -> Iterator[tuple[int, Sample, int]]:
    """The first held-out object of each class, so that none is picked for looking good."""
    for class_id in list(pipeline.model.classes)[:MAX_CLASSES]:
        for sample in dataset:
            if len(rows := np.flatnonzero((sample.class_id == class_id) & ~sample.difficult)):
                yield class_id, sample, int(rows[0])
                break


def _score_slices(cells: Map, truth: NDArray[np.int64]) -> tuple[Map, Map]:
    """Scores over the top left corner, and over the centre: both shaped like `cells`."""
    x1, y1, x2, y2 = truth
    integral = np.pad(cells.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))

    def sums(*edges: NDArray[np.int64]) -> Map:
        left, top, right, bottom = map(np.clip, edges, [0] * 4, cells.shape[::-1] * 2)
        total = integral[bottom, right] - integral[top, right] - integral[bottom, left]
        return np.asarray(total + integral[top, left], np.float32)

    y, x = np.indices(cells.shape)
    left, top = x - (x2 - x1) // 2, y - (y2 - y1) // 2
    corner = sums(np.minimum(x, x2), np.minimum(y, y2), x2, y2)
    return corner, sums(left, top, left + x2 - x1, top + y2 - y1)


def _tinted(picture: Image.Image, values: Map) -> Image.Image:
    spread = _stretched(values, picture) / (np.quantile(np.abs(values), 0.98) or 1)
    return _painted(
        picture, np.where(spread[..., None] > 0, RED, BLUE), 0.8 * np.abs(spread).clip(max=1)
    )


def _contoured(picture: Image.Image, values: Map) -> Image.Image:
    # A small object's peak would be lost beside the very low scores of large boxes.
    values = values.clip(min=-values.max()) if values.max() > 0 else values
    height = ((_stretched(values, picture) - values.min()) / (np.ptp(values) or 1)).clip(0, 1)
    band = np.minimum(np.floor(height * LEVELS), LEVELS - 1)
    edge = (np.gradient(band, axis=0) != 0) | (np.gradient(band, axis=1) != 0)
    return _painted(picture, BLUE + (RED - BLUE) * height[..., None], np.where(edge, 1, 0.2))


def _stretched(values: Map, picture: Image.Image) -> Map:
    return np.asarray(Image.fromarray(values).resize(picture.size, Image.Resampling.BICUBIC))


def _painted(picture: Image.Image, colour: NDArray[Any], opacity: NDArray[Any]) -> Image.Image:
    grey = np.asarray(picture.convert("L"))[..., None]
    return Image.fromarray((grey + (colour - grey) * opacity[..., None]).astype(np.uint8))
