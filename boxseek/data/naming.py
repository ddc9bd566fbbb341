"""What the names of a data set's files and folders say."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from boxseek.common.images import IMAGE_SUFFIXES

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trainval": "trainval",
}
LABEL_FOLDERS = {"annotations", "annotation", "annots", "labels", "label", "xml", "xmls"}
IMAGE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages", "pngimages"}
_MASK_FOLDERS = {"segmentationclass", "segmentationobject", "gtmasks", "masks"}
# The words that may stand beside a split's name in a folder's: `train_images`, `obj_val_data`.
_FILLERS = LABEL_FOLDERS | IMAGE_FOLDERS | {"obj", "data", "set"}


def split_name(name: str) -> str:
    """The one spelling of a split: `Valid` and `validation` are `val`."""
    return SPLITS.get(name.strip().lower(), name.strip().lower())


def split_in(name: str) -> str | None:
    """The split that a name such as `instances_val2017` mentions."""
    return next((SPLITS[word] for word in _words(name) if word in SPLITS), None)


def folder_split(name: str) -> str | None:
    """Stricter than `split_in`: `train2017` is a split, but `train_station` is not."""
    words = [word for word in _words(name) if word not in _FILLERS]
    return SPLITS.get(words[0]) if len(words) == 1 else None


def stem_key(name: str) -> str:
    """A name to pair files by. Only image suffixes go: `a.rf.3f` has dots of its own."""
    stem, dot, suffix = (name := unicodedata.normalize("NFC", name).lower()).rpartition(".")
    return stem_key(stem) if stem and dot + suffix in IMAGE_SUFFIXES else name


def is_image_name(name: str) -> bool:
    return f".{name.rpartition('.')[2].lower()}" in IMAGE_SUFFIXES and "." in name


def is_label_folder(name: str) -> bool:
    """True of `labels`, and of `train_labels`."""
    return not LABEL_FOLDERS.isdisjoint(_words(name))


def is_mask_folder(name: str) -> bool:
    return name.lower() in _MASK_FOLDERS or name.lower().startswith("panoptic_")


def as_path(name: str) -> Path:
    """A path that may have been written on Windows."""
    return Path(name.replace("\\", "/"))


def spellings(name: str) -> Iterator[str]:
    """The name; then the file names that it may stand for as a URL, such as Label Studio's."""
    yield name
    yield (path := unquote(name.replace("?d=", "/").partition("?")[0]))
    yield re.sub(r"(upload[/\\]\d+[/\\])[0-9a-f]{8}-", r"\1", path)  # an upload's random prefix


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())
