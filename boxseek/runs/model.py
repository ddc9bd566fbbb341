"""A trained model on disk: JSON and safetensors, so that loading one runs no code."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, model_validator
from safetensors import SafetensorError
from safetensors.numpy import load, save

from boxseek.common.errors import ModelError
from boxseek.common.files import digest, write_atomically
from boxseek.config.schema import FORMAT_1_BACKBONE, Config
from boxseek.runs.documents import read_document

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 2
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

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: Any) -> Any:
        with suppress(TypeError, KeyError):  # the schema then says what is wrong
            if fields["format"] == 1:
                fields["config"]["backbone"] = FORMAT_1_BACKBONE | fields["config"]["backbone"]
        return fields


class StoredModel:
    """`parts` has the named tensors of each part, such as a network. `arrays` is that in NumPy."""

    def __init__(
        self, card: Card, parts: Mapping[str, Mapping[str, Any]], sha256: str = ""
    ) -> None:
        self.card, self.sha256 = card, sha256  # of the weights' file, if it was loaded from one
        self.arrays = {
            part: {name: np.asarray(value, order="C") for name, value in state.items()}
            for part, state in parts.items()
        }

    @cached_property
    def parts(self) -> "dict[str, dict[str, Tensor]]":
        import torch  # only now, since a compiled model predicts without it

        return {
            part: {name: torch.from_numpy(value) for name, value in state.items()}
            for part, state in self.arrays.items()
        }

    def save(self, folder: Path) -> None:
        content = save(
            {
                f"{part}.{name}": a
                for part, state in self.arrays.items()
                for name, a in state.items()
            }
        )
        stamp = {"format": FORMAT_VERSION, "weights_sha256": digest(content)}
        card = self.card.model_copy(update=stamp)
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
            content = (folder / WEIGHTS_FILE).read_bytes()
            sha256 = digest(content)
            arrays = _checked(content, sha256, card.weights_sha256)
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise ModelError(
                f"{folder / WEIGHTS_FILE}: is damaged ({reason}). Copy it again."
            ) from error
        parts: dict[str, dict[str, NDArray[Any]]] = {}
        for key, value in arrays.items():
            part, _, name = key.partition(".")
            parts.setdefault(part, {})[name] = value
        return cls(card, parts, sha256)


def _checked(content: bytes, sha256: str, expected: str | None) -> dict[str, NDArray[Any]]:
    """Raises ValueError on damage. With no checksum, that is what training can't have left."""
    if expected and sha256 != expected:
        raise ValueError(f"its SHA-256 is not the one in {CARD_FILE}")
    arrays = load(content)
    for name, value in sorted(arrays.items()):
        is_open_gate = name.endswith("/gate") and np.isneginf(value).all()  # an SVM's, by design
        if not (np.isfinite(value).all() or is_open_gate):
            raise ValueError(f"{name} holds NaN or infinity")
        if not expected and _is_zeroed(name, value):
            raise ValueError(f"part of {name} is zeroed")
    return arrays


def _is_zeroed(name: str, value: NDArray[Any]) -> bool:
    """Tells only for the networks' weights. The SVMs' arrays are sparse by nature."""
    if not name.endswith(".weight"):
        return False
    limit = ZEROS_IN_A_ROW
    if name == "agent.class_heads.weight":  # a class with no objects keeps whole rows of zeros
        value, limit = value[value.any(axis=-1)], ZEROS_IN_CLASS_HEADS
    return bool(np.diff(np.flatnonzero(value), prepend=-1, append=value.size).max() > limit)
