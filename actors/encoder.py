"""The role that runs the frozen backbone."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from boxseek.common.errors import DataError
from boxseek.common.images import read_image, square_pixels
from boxseek.compute.devices import pick_device, pick_dtype
from boxseek.compute.threads import map_on_cores
from boxseek.config.schema import Config
from boxseek.vision.backbones.dinov2 import Backbone


class Encoder:
    """Takes files' contents and not paths, so its node needs no view of the data."""

    def __init__(self, config: Config, checkpoint: bytes) -> None:
        device = pick_device(config.cluster.device)
        dtype = pick_dtype(device, config.cluster.precision)
        self._backbone = Backbone(checkpoint, config.backbone, device, dtype)

    def encode(self, files: Sequence[tuple[str, bytes]]) -> list[NDArray[np.int8] | DataError]:
        """(name, contents) of each image -> its tokens, or why it can't be decoded."""
        decoded = list(map_on_cores(self._decode, files))
        pictures = [one for one in decoded if isinstance(one, torch.Tensor)]
        if self._backbone.device.type == "cuda" and pictures:
            tokens = iter(self._backbone(torch.stack(pictures)).cpu())
        else:
            tokens = map_on_cores(lambda picture: self._backbone(picture[None])[0], pictures)
        return [one if isinstance(one, DataError) else next(tokens).numpy() for one in decoded]

    def _decode(self, file: tuple[str, bytes]) -> torch.Tensor | DataError:
        try:
            picture, _ = read_image(file[1], at_least=self._backbone.size, name=file[0])
        except DataError as error:
            return error
        return torch.from_numpy(square_pixels(picture, self._backbone.size))
