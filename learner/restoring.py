"""Putting a checkpoint back into a learner."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from boxseek.common.errors import RunError
from boxseek.runs.checkpoint import Moments


@contextmanager
def restoring() -> Iterator[None]:
    """A checkpoint of format 1 doesn't name its run, so only its shapes can give it away."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, ValueError) as error:
        raise RunError(
            "The checkpoint doesn't fit this run's networks, so it is another run's. Remove "
            "checkpoint/ to train from the start, or choose another --out."
        ) from error


def restore_optimiser(optimiser: torch.optim.Optimizer, moments: Moments) -> None:
    """Take the saved moments, and keep the options, which belong to this device."""
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
