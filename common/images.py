"""Image files, decoded to upright RGB."""

import io
import os
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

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
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif", ".hif"),
}
IMAGE_SUFFIXES = frozenset[str]().union(*_FORMATS.values())
PHONE_SUFFIXES = (*_FORMATS["AVIF"], *_FORMATS["HEIF"])

_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DECODER_ERRORS = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error)

# Warning filters belong to the whole process, so our threads take turns to change them.
_filters_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit the lock held
    os.register_at_fork(
        before=_filters_lock.acquire,
        after_in_parent=_filters_lock.release,
        after_in_child=_filters_lock.release,
    )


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
        return to_rgb(_with_all_bits(image, source)), size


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


def has_more_frames(path: Path) -> bool:
    """Whether a readable image is an animation, or has several pages."""
    # Damage after the first frame is no reason to stop.
    with suppress(Exception), _opened(path) as image:
        # A phone's JPEG opens as MPO, whose other frames are previews and depth maps.
        return image.format != "MPO" and getattr(image, "is_animated", False)
    return False


def to_rgb(image: Image.Image) -> Image.Image:
    """An upright 8-bit RGB copy. Transparent parts lie on white, as viewers show them."""
    turn = _TO_UPRIGHT.get(_header(image).orientation)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(to_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    image = image.convert("RGB")
    image.info = {}  # with its EXIF data, the copy would be turned a second time
    return image if turn is None else image.transpose(turn)


def to_eight_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale from the least usual bit depth that holds the brightest value.

    Sensors of 10, 12 and 14 bits store their values unscaled in 16. Floats may run from 0 to 1.
    """
    floats = np.nan_to_num(values.astype(np.float32), posinf=0).clip(min=0)
    peak = float(floats.max())
    depths = (1, 8, 10, 12, 14, 16) if values.dtype.kind in "fb" else (8, 10, 12, 14, 16)
    full_scale = next((2**bits - 1 for bits in depths if peak < 2**bits - 1 + 1e-3), peak)
    return np.asarray((floats * (255 / full_scale)).round(), np.uint8)


def find_images(folder: Path) -> list[Path]:
    """The image files among `find_files(folder)`."""
    return [path for path in find_files(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


@contextmanager
def _opened(source: Path | bytes, name: str | None = None) -> Iterator[Image.Image]:
    """Open within the limits. A decoder's failure inside the block becomes a DataError."""
    name = name or ("the image" if isinstance(source, bytes) else str(source))
    _register_heif()
    with decoding(name):
        length = len(source) if isinstance(source, bytes) else Path(source).stat().st_size
        if length > MAX_IMAGE_BYTES:
            raise DataError(f"{name}: is over {MAX_IMAGE_BYTES // 2**20} MiB. Shrink or tile it.")
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        with ExitStack() as quiet:
            quiet.enter_context(without_size_warning())
            with Image.open(file, formats=list(_FORMATS)) as image:
                if (pixels := image.width * image.height) > MAX_PIXELS:
                    raise Image.DecompressionBombError
                # A large TIFF warns again as it decodes. Small pictures free the lock at once.
                if pixels <= (Image.MAX_IMAGE_PIXELS or MAX_PIXELS):
                    quiet.close()
                yield image


@contextmanager
def without_size_warning() -> Iterator[None]:
    """Pillow warns of pictures that are well within our own limit, `MAX_PIXELS`."""
    ignored = Image.DecompressionBombWarning
    with _filters_lock, warnings.catch_warnings(action="ignore", category=ignored):
        yield


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Turn a decoder's failure into a DataError that names the picture."""
    try:
        yield
    except Image.DecompressionBombError as error:
        raise DataError(
            f"{name}: has over {MAX_PIXELS // 10**6} megapixels. Shrink or tile it."
        ) from error
    except MemoryError as error:
        raise DataError(
            f"{name}: there is too little memory to decode it. Shrink or tile it."
        ) from error
    except UnidentifiedImageError as error:
        raise DataError(
            f"{name}: is not a {', '.join(_FORMATS)} image. Convert it to one of those."
        ) from error
    except _DECODER_ERRORS as error:
        if isinstance(error, OSError) and error.strerror:
            raise DataError(f"{name}: can't be read ({error.strerror}).") from error
        raise DataError(f"{name}: is damaged ({error}). Replace or remove it.") from error


@cache
def _register_heif() -> None:
    import pi_heif  # loads its decoder, which most commands never need

    if "HEIF" not in Image.OPEN:  # the calling program may have chosen a plugin of its own
        pi_heif.register_heif_opener()


def _with_all_bits(image: Image.Image, source: Path | bytes) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 12 bits almost black."""
    tiles = getattr(image, "tile", None)
    if image.mode != "RGB" or not tiles or "RGB;16" not in str(tiles[0].args):
        return image
    import cv2  # slow to import, and seldom needed

    content = source if isinstance(source, bytes) else Path(source).read_bytes()
    try:
        bgr = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error as error:
        raise ValueError(error.err) from error
    if bgr is None:
        raise ValueError("its 16-bit pixels can't be decoded")
    deep = Image.fromarray(to_eight_bits(bgr[..., 2::-1]))
    deep.getexif()[ExifTags.Base.Orientation] = _header(image).orientation
    return deep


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
