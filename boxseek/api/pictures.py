"""Whatever a caller holds a picture in, as an upright RGB image."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxseek.common.errors import DataError
from boxseek.common.images import decoding, read_image, to_eight_bits, to_rgb
from boxseek.common.video import Frame

if TYPE_CHECKING:
    from torch import Tensor

Picture: TypeAlias = "str | os.PathLike[str] | Image.Image | Frame | NDArray[Any] | Tensor"
_CHANNELS = (1, 3, 4)


def open_picture(source: Picture, at_least: int) -> tuple[Image.Image, tuple[int, int]]:
    """The picture, which a file may give shrunk to `at_least` a side, and its full size."""
    if isinstance(source, Frame):
        source = source.image
    if isinstance(source, str | os.PathLike):
        return read_image(Path(source), at_least=at_least)
    if (torch := sys.modules.get("torch")) and isinstance(source, torch.Tensor):
        tensor = source.detach().cpu()
        values = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
        source = _from_array(values, channels_first=True)
    elif isinstance(source, np.ndarray):
        source = _from_array(source, channels_first=False)
    if not isinstance(source, Image.Image) or not all(source.size):
        raise DataError(
            f"Can't detect in {type(source).__name__} input. Give a path, a PIL image, an array or "
            "a tensor, with at least one pixel, or a list of those."
        )
    with decoding(getattr(source, "filename", "") or "the picture"):  # PIL decodes on first use
        picture = to_rgb(source)
    return picture, picture.size


def _from_array(values: NDArray[Any], *, channels_first: bool) -> Image.Image:
    """`channels_first` decides only where the shape could be read either way."""
    if values.ndim == 3:
        first, last = values.shape[0] in _CHANNELS, values.shape[2] in _CHANNELS
        values = values.transpose(1, 2, 0) if first and (channels_first or not last) else values
    if not values.size or not (
        values.ndim == 2 or (values.ndim == 3 and values.shape[2] in _CHANNELS)
    ):
        raise DataError(
            f"An array of shape {values.shape} is not one picture. Give [H, W], [H, W, C] or "
            "[C, H, W] with 1, 3 or 4 channels, and a list for several."
        )
    if values.dtype != np.uint8:
        full_scale = 1 if values.dtype.kind in "fb" else 65535
        if not 0 <= values.min() <= values.max() <= full_scale * 1.001:
            raise DataError(
                f"A picture of {values.dtype} must lie from 0 to {full_scale}, and this one runs "
                f"from {values.min():g} to {values.max():g}. Don't normalise it; uint8 is safest."
            )
        # Alpha is scaled by itself: 12-bit colour often comes with a 16-bit alpha.
        parts = np.dsplit(values, [3]) if values.shape[2:] == (4,) else [values]
        values = np.concatenate([to_eight_bits(part) for part in parts], axis=-1)
    is_grey = values.ndim == 3 and values.shape[2] == 1
    return Image.fromarray(np.ascontiguousarray(values[..., 0] if is_grey else values))
