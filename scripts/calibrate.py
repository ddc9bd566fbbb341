"""Write the table of ranges that fixes a DINOv2 backbone's int8 function.

python scripts/calibrate.py BACKBONE PICTURE...

Give about 32 varied pictures, none of them from a test split. A new table for a backbone that has
one is a new function: raise ENCODING_VERSION and GRAPHS_VERSION with it.
"""

import itertools
import sys
from collections.abc import Iterator

import torch
from PIL import Image, ImageOps
from safetensors.torch import load, save_file

from boxseek.common.files import digest
from boxseek.common.windows import Window
from boxseek.config.schema import BackboneSettings
from boxseek.vision.backbones.int8 import measure_ranges
from boxseek.vision.backbones.loading import load_dinov2
from boxseek.vision.backbones.weights import read_checkpoint
from boxseek.vision.grids import Resizer
from boxseek.vision.int8_tokens import ranges_file

SIZES = (196, 294, 392)  # the pictures take turns, since the ranges move with the grid


def views(paths: list[str]) -> Iterator[Image.Image]:
    """Each picture, and a degraded twin: blurred and flat areas reach values that photos don't."""
    for index, path in enumerate(paths):
        yield (image := Image.open(path).convert("RGB"))
        x, y = image.width // 2, image.height // 2
        yield (
            image.crop((x - 24, y - 18, x + 24, y + 18)),
            ImageOps.expand(image, x // 2, ("black", "white", "gray")[index % 3]),
            image.crop((x - 60, 0, x + 60, 90)),
            image.point(lambda value: value // 6),
            image.convert("L").point(lambda value: 255 * (value > 60)).convert("RGB"),
        )[index % 5]
    for colour in ("black", "white", "gray", "skyblue"):
        yield Image.new("RGB", (400, 300), colour)


def main(name: str, *paths: str) -> None:
    checkpoint = read_checkpoint(name)
    depth = sum(key.endswith(".norm1.weight") for key in load(checkpoint))
    backbone = load_dinov2(checkpoint, BackboneSettings(layers=(depth,)), torch.float32)
    resizers = [Resizer(BackboneSettings(size=size), backbone.stride) for size in SIZES]
    batches = (
        torch.from_numpy(resize(view, Window.whole(view.size)))[None]
        for view, resize in zip(views(list(paths)), itertools.cycle(resizers))
    )
    save_file(measure_ranges(backbone, batches), ranges_file(digest(checkpoint)))


if __name__ == "__main__":
    main(*sys.argv[1:])
