"""A trained model on disk: JSON and safetensors, so that loading one runs no code."""

import hashlib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Self

import torch
from pydantic import BaseModel, Field
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from boxseek.common.errors import ModelError
from boxseek.common.files import write_atomically
from boxseek.config.schema import Config
from boxseek.runs.documents import read_document

FORMAT_VERSION = 1
CARD_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
PACKAGED_MODEL = Path(str(files("boxseek"))) / "models" / "voc2007"
# So many zeros in a row mean damage. The class heads start at zero, so theirs may run longer.
ZEROS_IN_A_ROW, ZEROS_IN_CLASS_HEADS = 32, 128


class Card(BaseModel):
    """Everything about a model but its weights."""

    format: int = FORMAT_VERSION
    classes: list[str] = Field(min_length=1)
    confidence: float = Field(ge=0, le=1)  # what `predict` keeps by default
    declared_classes: dict[int, str] = {}  # the data set's own ids, which exports keep
    backbone_sha256: str
    backbone_revision: str | None = Field(default=None, pattern="^[0-9a-f]{40}$")  # on the Hub
    weights_sha256: str | None = None  # set on saving; models from 0.3.0 have none
    config: Config


@dataclass(frozen=True)
class StoredModel:
    card: Card
    parts: dict[str, dict[str, Tensor]]  # the named arrays of each part, such as a network

    def save(self, folder: Path) -> None:
        tensors = {
            f"{part}.{name}": value.contiguous()
            for part, state in self.parts.items()
            for name, value in state.items()
        }
        content = save(tensors)
        card = self.card.model_copy(update={"weights_sha256": hashlib.sha256(content).hexdigest()})
        write_atomically(folder / WEIGHTS_FILE, content)
        write_atomically(folder / CARD_FILE, card.model_dump_json(indent=2) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        """`path` is a run's folder, or its `model/`."""
        folder = path / "model" if (path / "model" / CARD_FILE).exists() else path
        if not (folder / CARD_FILE).exists():
            raise ModelError(
                f"{path}: holds no {CARD_FILE}. Give the folder of a finished run, or its model/."
            )
        card = read_document(folder / CARD_FILE, Card, ModelError, FORMAT_VERSION)
        try:
            tensors = _read_weights(folder / WEIGHTS_FILE, card.weights_sha256)
        except (OSError, ValueError, SafetensorError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise ModelError(
                f"{folder / WEIGHTS_FILE}: is damaged ({reason}). Copy it again."
            ) from error
        parts: dict[str, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            part, _, name = key.partition(".")
            parts.setdefault(part, {})[name] = value
        return cls(card, parts)


def _read_weights(path: Path, sha256: str | None) -> dict[str, Tensor]:
    """Raises ValueError on damage. With no checksum, that is what training can't have left."""
    content = path.read_bytes()
    if sha256 and hashlib.sha256(content).hexdigest() != sha256:
        raise ValueError(f"its SHA-256 is not the one in {CARD_FILE}")
    tensors = load(content)
    for name, value in sorted(tensors.items()):
        is_open_gate = name.endswith("/gate") and value.isneginf().all()  # an SVM's, by design
        if not (value.isfinite().all() or is_open_gate):
            raise ValueError(f"{name} holds NaN or infinity")
        if not sha256 and _is_zeroed(name, value):
            raise ValueError(f"part of {name} is zeroed")
    return tensors


def _is_zeroed(name: str, value: Tensor) -> bool:
    """Tells only for the networks' weights. The SVMs' arrays are sparse by nature."""
    if not name.endswith(".weight"):
        return False
    limit = ZEROS_IN_A_ROW
    if name == "agent.class_heads.weight":  # a class with no objects keeps whole rows of zeros
        value, limit = value[value.any(dim=-1)], ZEROS_IN_CLASS_HEADS
    is_zero, lengths = torch.unique_consecutive(value.flatten() == 0, return_counts=True)
    return bool((lengths[is_zero] >= limit).any())
