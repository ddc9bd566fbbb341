"""What a model stores about its training pictures, so as to recognise them later."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from torch import Tensor

from boxseek.common.files import file_digest
from boxseek.data.dataset import Dataset
from boxseek.data.fingerprints import FingerprintIndex, Fingerprints

_HEX_DIGITS = 15  # of a file's SHA-256: 60 bits, which fit an int64


def describe_images(dataset: Dataset, digests: Mapping[Path, str]) -> dict[str, Tensor]:
    """The `data` part of a model that was trained on `dataset`."""
    fingerprints = Fingerprints.of(dataset)
    return {
        "images": torch.tensor(sorted(set(_shortened(digests[s.path] for s in dataset)))),
        "thumbnails": torch.from_numpy(fingerprints.thumbnails),
        "layouts": torch.from_numpy(fingerprints.layouts),
    }


def seen_images(stored: Mapping[str, Tensor], dataset: Dataset, *, with_labels: bool) -> list[Path]:
    """The images of `dataset` that are copies of those that a model's `data` part describes.

    `with_labels` asks that a picture which only looks the same has the same labels too. Give the
    data set the model's classes for that. A model without fingerprints knows only exact copies.
    """
    paths = [sample.path for sample in dataset]
    files = set(stored["images"].tolist()) if "images" in stored else set()
    seen = [digest in files for digest in _shortened(map(file_digest, paths))]
    if "thumbnails" in stored:
        known = Fingerprints(stored["thumbnails"].numpy(), stored["layouts"].numpy())
        index, pictures = FingerprintIndex(known, with_labels=with_labels), Fingerprints.of(dataset)
        seen = [exact or len(index.copies(pictures, row)) > 0 for row, exact in enumerate(seen)]
    return [path for path, is_seen in zip(paths, seen, strict=True) if is_seen]


def _shortened(digests: Iterable[str]) -> list[int]:
    return [int(digest[:_HEX_DIGITS], 16) for digest in digests]
