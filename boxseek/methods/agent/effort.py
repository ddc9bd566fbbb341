"""Roughly how long searching takes, by which work is cut into pieces."""

from boxseek.config.schema import Config

STEP_SECONDS = {"map": 30e-6, "crop": 0.01}  # on one core
USUAL_SEEDS = 50


def images_within(seconds: float, config: Config, classes: int) -> int:
    """How many images one core searches in that time, and at least one."""
    searches = classes if config.agent.starts == "paper" else USUAL_SEEDS
    steps = searches * config.search.steps
    return max(1, int(seconds / (steps * STEP_SECONDS[config.agent.observer])))
