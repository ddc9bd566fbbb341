"""Image files, decoded to upright RGB."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from boxseek.common.errors import DataError
from boxseek.common.walking import find_files

MAX_PIXELS = 160_000_000
MAX_IMAGE_BYTES = 512 * 2**20

_FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
    "GIF": (".gif",),
    "PPM": (".ppm", ".pgm"),
}
# Phones write these. They count as images so that they are named, not passed over in silence.
_UNDECODED_SUFFIXES = (".heic", ".heif", ".avif")
IMAGE_SUFFIXES = frozenset(_UNDECODED_SUFFIXES).union(*_FORMATS.values())

_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DECODER_ERRORS = (OSError, SyntaxError, ValueError, EOFError, struct.error)


@dataclass(frozen=True)
class ImageHeader:
    """How a picture is stored, and how it is shown."""

    stored_size: tuple[int, int]
    orientation: int  # EXIF's 1 to 8; 1 is upright, and 5 to 8 swap the axes

    @property
    def size(self) -> tuple[int, int]:
        """The upright (width, height)."""
        return self.stored_size[::-1] if self.orientation >= 5 else self.stored_size


def read_image(
    source: Path | bytes, *, at_least: int | None = None, name: str | None = None
) -> tuple[Image.Image, tuple[int, int]]:
    """The upright RGB picture, and its full (width, height).

    With `at_least`, a JPEG may be decoded at a half, a quarter or an eighth of its size, so long
    as no side falls under that. `name` stands for `source` in errors.
    """
    with _opened(source, name) as image:
        size = _header(image).size
        if at_least is not None:
            image.draft(None, (at_least, at_least))
        return to_rgb(image), size


def check_image(path: Path) -> ImageHeader:
    """Raise DataError unless the file is a whole image. Most files need no decoding for that."""
    with _opened(path) as image:
        header = _header(image)
        if image.format == "PNG":
            image.verify()
        elif image.format != "JPEG" or not _has_jpeg_end(path):
            # Phones append video and depth maps to sound JPEGs, so only decoding can tell.
            image.draft(None, (1, 1))
            image.load()
        return header


def to_rgb(image: Image.Image) -> Image.Image:
    """An upright 8-bit RGB copy. Transparent parts lie on white, as viewers show them."""
    turn = _TO_UPRIGHT.get(_header(image).orientation)
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    image = image.convert("RGB")
    image.info = {}  # with its EXIF data, the copy would be turned a second time
    return image if turn is None else image.transpose(turn)


def square_pixels(image: Image.Image, size: int) -> NDArray[np.uint8]:
    """An RGB picture squashed to [size, size, 3]."""
    return np.array(image.resize((size, size), Image.Resampling.BICUBIC), dtype=np.uint8)


def find_images(folder: Path) -> list[Path]:
    """The image files among `find_files(folder)`."""
    return [path for path in find_files(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


@contextmanager
def _opened(source: Path | bytes, name: str | None = None) -> Iterator[Image.Image]:
    """Open within the limits. A decoder's failure inside the block becomes a DataError."""
    name = name or ("the image" if isinstance(source, bytes) else str(source))
    too_many_pixels = f"{name}: has over {MAX_PIXELS // 10**6} megapixels. Shrink or tile it."
    try:
        length = len(source) if isinstance(source, bytes) else Path(source).stat().st_size
        if length > MAX_IMAGE_BYTES:
            raise DataError(f"{name}: is over {MAX_IMAGE_BYTES // 2**20} MiB. Shrink or tile it.")
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        with Image.open(file, formats=list(_FORMATS)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise DataError(too_many_pixels)
            yield image
    except Image.DecompressionBombError as error:
        raise DataError(too_many_pixels) from error
    except UnidentifiedImageError as error:
        raise DataError(
            f"{name}: is not a {', '.join(_FORMATS)} image. Convert it to one of those."
        ) from error
    except _DECODER_ERRORS as error:
        if isinstance(error, OSError) and error.strerror:
            raise DataError(f"{name}: can't be read ({error.strerror}).") from error
        raise DataError(f"{name}: is damaged ({error}). Replace or remove it.") from error


def _header(image: Image.Image) -> ImageHeader:
    if image.format == "TIFF":  # Pillow turns these itself
        return ImageHeader(image.size, 1)
    try:
        # The base method reads the header alone; PNG's own would decode the whole picture.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except _DECODER_ERRORS:  # viewers show a picture with damaged EXIF data as it is stored
        orientation = 1
    return ImageHeader(image.size, orientation if orientation in _TO_UPRIGHT else 1)


def _has_jpeg_end(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-2, os.SEEK_END)
        return file.read() == b"\xff\xd9"


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which leaves a 16-bit picture white."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(min=0)
    peak = float(values.max())
    if image.mode == "F" and peak <= 1:
        full_scale = 1.0
    else:
        # Sensors of 10, 12 and 14 bits store their values unscaled in 16.
        depths = (2.0**bits - 1 for bits in (8, 10, 12, 14, 16))
        full_scale = next((depth for depth in depths if peak <= depth), peak)
    return Image.fromarray((values * (255 / full_scale)).round().astype(np.uint8))
