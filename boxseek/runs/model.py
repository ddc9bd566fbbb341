"""A trained model on disk: JSON and safetensors, so that loading one runs no code."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, tensor

from boxseek.common.errors import ModelError
from boxseek.common.files import write_atomically
from boxseek.config.schema import Config

FORMAT_VERSION = 1
CARD_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
PACKAGED_MODEL = Path(str(files("boxseek"))) / "models" / "voc2007"


class Card(BaseModel):
    """Everything about a model but its weights."""

    format: int = FORMAT_VERSION
    classes: list[str] = Field(min_length=1)
    confidence: float = Field(ge=0, le=1)  # what `predict` keeps by default
    declared_classes: dict[int, str] = {}  # the data set's own ids, which exports keep
    backbone_sha256: str
    config: Config


def fingerprints(digests: Iterable[str]) -> Tensor:
    """The first 60 bits of each digest, by which a model knows its training images."""
    return tensor(sorted({int(one[:15], 16) for one in digests}))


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
        write_atomically(folder / WEIGHTS_FILE, save(tensors))
        write_atomically(folder / CARD_FILE, self.card.model_dump_json(indent=2) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        """`path` is a run's folder, or its `model/`."""
        folder = path / "model" if (path / "model" / CARD_FILE).exists() else path
        if not (folder / CARD_FILE).exists():
            raise ModelError(
                f"{path}: holds no {CARD_FILE}. Give the folder of a finished run, or its model/."
            )
        try:
            fields = dict(json.loads((folder / CARD_FILE).read_bytes()))
            if fields.get("format") != FORMAT_VERSION:
                raise ModelError(
                    f"{folder}: has format {fields.get('format')}, and this boxseek reads "
                    f"{FORMAT_VERSION}. Upgrade boxseek."
                )
            card, tensors = Card.model_validate(fields), load((folder / WEIGHTS_FILE).read_bytes())
        except (OSError, ValueError, TypeError, ValidationError, SafetensorError) as error:
            reason = " ".join(str(error).split())
            raise ModelError(f"{folder}: is damaged ({reason}). Copy it again.") from error
        parts: dict[str, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            part, _, name = key.partition(".")
            parts.setdefault(part, {})[name] = value
        return cls(card, parts)
