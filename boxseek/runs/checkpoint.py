"""A run's checkpoint: one file, replaced whole, so that a kill or a full disk leaves the last."""

from pathlib import Path
from typing import Any

import torch

from boxseek.common.errors import RunError
from boxseek.common.files import write_atomically
from boxseek.compute.packing import pack, unpack

FORMAT_VERSION = 1
FILE_NAME = "state.msgpack"


def save_checkpoint(folder: Path, state: dict[str, Any]) -> None:
    try:
        write_atomically(folder / FILE_NAME, pack({"format": FORMAT_VERSION, **state}))
    except OSError as error:
        raise RunError(
            f"{folder}: the checkpoint could not be written ({error.strerror}). The one before "
            "is whole: make room, then pass --resume."
        ) from error


def load_checkpoint(folder: Path) -> dict[str, Any] | None:
    path = folder / FILE_NAME
    if not path.exists():
        return None
    try:
        state = dict(unpack(path.read_bytes()))
        version = state.pop("format")
    except (ValueError, TypeError, KeyError) as error:
        raise RunError(f"{path}: damaged ({error}). Train again, with another --out.") from error
    if version != FORMAT_VERSION:
        raise RunError(f"{path}: format {version} is from a newer boxseek. Upgrade to resume it.")
    return state


def on_cpu(state: dict[str, Any]) -> dict[str, Any]:
    """A copy that later updates leave alone, and that a node with no GPU can read."""
    return dict(unpack(pack(state)))


def restore_optimiser(optimiser: torch.optim.Optimizer, moments: dict[int, Any]) -> None:
    """Take the saved moments, and keep the options, which belong to this device."""
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
