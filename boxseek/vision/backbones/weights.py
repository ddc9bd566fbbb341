"""Finds a backbone's weights: in a folder, or on the Hugging Face Hub."""

import hashlib
from pathlib import Path

from boxseek.common.errors import ModelError
from boxseek.runs.model import Card

WEIGHTS_FILE = "model.safetensors"


def read_checkpoint(name: str) -> bytes:
    """The weights in the folder `name`, or those of the timm model `name`, downloaded once."""
    is_folder = Path(name).is_dir() or "/" in name
    try:
        return (Path(name) / WEIGHTS_FILE if is_folder else _download(name)).read_bytes()
    except OSError as error:
        raise ModelError(
            f"{error.filename}: {error.strerror}. A backbone is a timm model's name, or a folder "
            f"that holds its {WEIGHTS_FILE}."
        ) from error


def checkpoint_of(card: Card, folder: str | Path | None = None) -> bytes:
    """The very weights that a model was trained on, from `folder` if one is given."""
    name = str(folder or card.config.backbone.name)
    content = read_checkpoint(name)
    if digest(content) != card.backbone_sha256:
        raise ModelError(
            f"{name}: these are not the backbone's weights that the model was trained on. Pass "
            "the folder that holds those as --backbone."
        )
    return content


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _download(name: str) -> Path:
    import huggingface_hub

    repository = f"timm/{name}"
    try:
        # Looked up first, so that a machine that has the file never asks the network.
        cached = huggingface_hub.try_to_load_from_cache(repository, WEIGHTS_FILE)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, WEIGHTS_FILE))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise ModelError(
            f"The backbone {name} could not be downloaded ({type(error).__name__}). Check its "
            f"name and the network. Or put https://huggingface.co/{repository}/resolve/main/"
            f"{WEIGHTS_FILE} in a folder, and pass that folder as --backbone."
        ) from error
