"""Refuses settings that would exhaust memory, overflow or never finish, before a run starts.

These are not rules of the schema, because a stored model or run must open whatever it holds.
"""

from collections.abc import Iterator

from boxseek.common.errors import ConfigError
from boxseek.config.presets import flatten
from boxseek.config.schema import Config

MAX_OF_ANY = 10**9
MAXIMUMS = {
    "seed": 2**63,
    "neck.width": 4096,
    "neck.channels": 4096,
    "neck.batch": 4096,
    "agent.marks": 1024,
    "agent.history": 1024,
    "agent.lattice": 64,
    "agent.hidden": 16_384,
    "agent.depth": 128,
    "agent.crop_size": 2048,
    "learner.batch": 2**20,
    "search.steps": 100_000,
    "structured.negatives": 10_000,
    "structured.words": 100_000,
}
MINIMUMS = {"replay.samples_per_insert": 0.001}
MAX_CHUNK = 2**22  # transitions; Redis takes no value over 512 MB


def check_limits(config: Config, earlier: Config | None = None) -> None:
    """`earlier` is what a resumed run began with, which it may keep."""
    allowed = set(_faults(earlier)) if earlier else set()
    if faults := [fault for fault in _faults(config) if fault not in allowed]:
        raise ConfigError(" ".join(faults))


def _faults(config: Config) -> Iterator[str]:
    for key, value in flatten(config.model_dump()).items():
        for number in value if isinstance(value, tuple) else [value]:
            if not isinstance(number, int | float):
                continue
            if number > (most := MAXIMUMS.get(key, MAX_OF_ANY)):
                yield f"{key} can't be {number}: it should be at most {most:,}."
            if number < (least := MINIMUMS.get(key, 0)):
                yield f"{key} can't be {number}: it should be at least {least}."
    if config.rollout.episodes * config.rollout.chunk_steps > MAX_CHUNK:
        yield f"rollout.episodes times rollout.chunk_steps should be at most {MAX_CHUNK:,}."
    uses_words = config.method == "structured" and not config.uses_neck
    if uses_words and config.structured.words > config.structured.descriptors:
        yield "structured.words should be at most structured.descriptors."
    for name in ("worker_gpus", "learner_gpus"):
        if (gpus := getattr(config.cluster, name) or 0) > 1 and gpus % 1:
            yield f"cluster.{name} can't be {gpus}: above 1, Ray takes only whole GPUs."
