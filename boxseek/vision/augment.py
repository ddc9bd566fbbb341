"""Augmentation of cached tokens, since encoding each image again would cost twenty times more."""

import numpy as np
from numpy.typing import NDArray

from boxseek.common.boxes import area
from boxseek.common.windows import Grid
from boxseek.data.objects import Objects

ZOOMED_SHARE = 0.7
MIN_VISIBLE = 0.3  # an object cut down further than this is ignored


def augment(
    tokens: NDArray[np.int8], objects: Objects, grid: Grid, zoom: float, random: np.random.Generator
) -> tuple[NDArray[np.int8], Objects]:
    """Mirror, rescale and shift the grid of one image by picking its rows and columns."""
    scale = np.exp(random.uniform(-zoom, 0.6 * zoom)) if random.random() < ZOOMED_SHARE else 1.0
    box, sources = objects.box.copy(), []
    for axis, cells in enumerate((grid.width, grid.height)):
        edges, shift = np.arange(cells + 1), random.random() * (cells - cells / scale)
        source = np.floor((edges[:-1] + 0.5) / scale + shift).astype(int)
        # Boxes follow the cells that were really picked, not the ideal scale.
        box[:, axis::2] = (
            np.interp(box[:, axis::2] * cells, edges, source.searchsorted(edges)) / cells
        )
        sources.append(source)
    columns, rows = sources
    if random.random() < 0.5:
        columns, box[:, 0::2] = columns[::-1], 1 - box[:, [2, 0]]

    inside = ((rows >= 0) & (rows < grid.height))[:, None] & (
        (columns >= 0) & (columns < grid.width)
    )
    picked = tokens[np.append(0, (1 + rows[:, None] * grid.width + columns) * inside)]
    picked[1:][~inside.ravel()] = 0
    cut = area(box) < MIN_VISIBLE * scale**2 * area(objects.box)
    return picked, objects._replace(box=box, difficult=objects.difficult | cut)
