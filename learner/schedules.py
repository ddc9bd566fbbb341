"""How far training has come, and what follows from that."""

import math
import time
from dataclasses import dataclass, field

import torch
from torch import Tensor

from boxseek.common.errors import RunError
from boxseek.config.schema import RolloutSettings

ROUND_SECONDS = 2.0  # a learner reports at least this often, so it can be watched and stopped
WARM_UP, DECAY = 0.04, 0.7  # shares of training


@dataclass(frozen=True)
class TrainingBudget:
    """Progress goes by updates, or by the clock where `seconds_left` is given."""

    updates: int
    seconds_left: float | None = None


class Timer:
    """Measures a learner's progress through its budget, during one call."""

    def __init__(self, budget: TrainingBudget, progress: float) -> None:
        self._budget, self._from, self._started = budget, progress, time.monotonic()

    def progress(self, updates: int) -> float:
        """By the clock, what remains of the schedule is stretched over the time that remains."""
        if self._budget.seconds_left is None:
            return min(updates / self._budget.updates, 1)
        used = (time.monotonic() - self._started) / max(self._budget.seconds_left, 1e-6)
        return 1 if used >= 1 else self._from + (1 - self._from) * used

    def is_up(self) -> bool:
        return time.monotonic() - self._started > ROUND_SECONDS


@dataclass(frozen=True)
class Round:
    """What a learner reports after each call."""

    updates: int
    progress: float
    loss: float | None  # None if it had nothing to learn from
    figures: dict[str, float] = field(default_factory=dict)


def rate_factor(progress: float) -> float:
    """Warmup-stable-decay: the share of the peak learning rate."""
    return min(0.02 + progress / WARM_UP, 1, (1 - progress) / DECAY)


def exploration(progress: float, settings: RolloutSettings) -> float:
    return 1 + (settings.final_epsilon - 1) * min(progress / settings.exploration, 1)


def check_finite(losses: list[Tensor], setting: str) -> float | None:
    """The mean loss. Raises before a diverged network can be published or saved."""
    if not losses:
        return None
    loss = float(torch.stack(losses).mean())
    if not math.isfinite(loss):
        raise RunError(
            f"The loss became {loss}, so training stopped, and the last checkpoint is untouched. "
            f"Train again with a lower {setting}."
        )
    return loss
