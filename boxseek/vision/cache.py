"""The backbone's tokens on disk, one file an image, keyed on contents and settings."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxseek.common.files import cache_home, write_atomically
from boxseek.config.schema import Config
from boxseek.vision.backbones.weights import digest

ENCODING_VERSION = 1  # raise it when the same settings would give other tokens


def cache_name(backbone_digest: str, config: Config) -> str:
    backbone = config.backbone
    settings = (ENCODING_VERSION, backbone.size, backbone.layers, config.cluster.precision)
    return digest(repr((backbone_digest, *settings)).encode())[:16]


class FeatureCache:
    """Reads are memory-mapped, so a cache larger than memory streams from disk."""

    def __init__(self, name: str) -> None:
        self._folder = cache_home() / "features" / name

    def __contains__(self, key: str) -> bool:
        """`key` is the digest of the image's file. A file cut short by a crash does not count."""
        try:
            self[key]
        except (OSError, ValueError, EOFError):
            return False
        return True

    def __getitem__(self, key: str) -> NDArray[np.int8]:
        return np.asarray(np.load(self._path(key), mmap_mode="r"))

    def __setitem__(self, key: str, tokens: NDArray[np.int8]) -> None:
        content = io.BytesIO()
        np.save(content, tokens)
        write_atomically(self._path(key), content.getvalue(), durable=False)

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key}.npy"
