"""How far training has come, and what follows from that."""

import math
import time
from dataclasses import dataclass, field

import torch
from torch import Tensor

from boxseek.common.config import Config, NeckSettings, RolloutSettings
from boxseek.common.errors import RunError
from boxseek.data.objects import Objects

ROUND_SECONDS = 2.0  # a learner reports at least this often, so it can be watched and stopped
WARM_UP, DECAY = 0.04, 0.7  # shares of training
ENOUGH_IMAGES = 5000  # to train a neck from nothing in `neck.epochs`
# Shares of the usual training. Any longer, and a small data set's slips are learnt by heart.
NECK_AFTER_HEAD_START, AGENT_AFTER_HEAD_START = 0.7, 0.35


@dataclass(frozen=True)
class Pace:
    """Progress goes by updates, or by the clock where `seconds_left` is given."""

    updates: int
    seconds_left: float | None = None


class Timer:
    """Follows one round of a learner along its pace."""

    def __init__(self, pace: Pace, progress: float) -> None:
        self._pace, self._from, self._started = pace, progress, time.monotonic()

    def progress(self, updates: int) -> float:
        """By the clock, what remains of the schedule is stretched over the time that remains."""
        if self._pace.seconds_left is None:
            return min(updates / self._pace.updates, 1)
        used = (time.monotonic() - self._started) / max(self._pace.seconds_left, 1e-6)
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


def neck_updates(settings: NeckSettings, images: int, *, has_head_start: bool = False) -> int:
    if settings.updates:
        return settings.updates
    if has_head_start:
        return math.ceil(
            NECK_AFTER_HEAD_START * settings.epochs * max(images, 100) / settings.batch
        )
    return _updates(settings.epochs, images, ENOUGH_IMAGES, 0.25, settings.batch)


def agent_updates(config: Config, objects: Objects, *, has_head_start: bool = False) -> int:
    settings = config.learner
    if settings.updates:
        return settings.updates
    if settings.epochs:
        steps = settings.epochs * len(objects.pairs()) * config.agent.max_steps
        return math.ceil(steps * config.replay.samples_per_insert / settings.batch)
    count = max(int((~objects.difficult).sum()), 200)
    each = settings.samples_per_object * (AGENT_AFTER_HEAD_START if has_head_start else 1)
    return _updates(each, count, 12_000, 0.5, settings.batch)


def _updates(each: float, count: int, enough: int, power: float, batch: int) -> int:
    """In step with the data from `enough` items up. Below that, each item is seen more often."""
    return math.ceil(each * math.pow(max(enough / count, 1), power) * count / batch)


def rate_factor(progress: float) -> float:
    """Up, level, then down to zero."""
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
