"""Builds a Config from a preset, a TOML file and KEY=VALUE overrides, in that order."""

import difflib
import reprlib
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from boxseek.common.errors import ConfigError
from boxseek.config.schema import Config

MAX_FILE_BYTES = 2**20
MAX_DOTS = 4000  # tomllib's memory grows with the square of a dotted key's length

# Caicedo and Lazebnik's protocol. Marks, the least side and NMS follow the author's code.
_PAPER_PROTOCOL = {
    "agent.starts": "paper",
    "agent.separate": True,
    "agent.max_steps": 40,
    "agent.marks": 8,
    "agent.trigger_iou": 0.6,
    "agent.depth": 2,
    "rollout.searches": 5,
    "rollout.chunk_steps": 60,
    "rollout.seed_share": 1,
    "rollout.jitter_share": 0,
    "learner.epochs": 15,
    "search.steps": 200,
    "search.refine": False,
    "search.nms_iou": 0.3,
    "search.overlap_tolerance": 10,
    "cluster.evaluation_seconds": 300,
    "cluster.patience_seconds": 1200,
}

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {
        "backbone.size": 252,
        "neck.width": 128,
        "neck.epochs": 8,
        "learner.samples_per_object": 150,
    },
    "large": {
        "backbone.name": "vit_base_patch14_reg4_dinov2.lvd142m",
        "backbone.size": 392,
        "neck.epochs": 12,
    },
    "paper": _PAPER_PROTOCOL
    | {
        "backbone.name": "resnet18.a1_in1k",
        "backbone.size": 448,
        "agent.observer": "crop",
        "agent.hidden": 1024,
        "agent.dropout": 0.2,
        "rollout.episodes": 16,
        "replay.capacity": 30_000,
        "replay.warm_up": 1000,
        "replay.samples_per_insert": 8,
        "learner.optimiser": "sgd",
        "learner.batch": 128,
        "learner.learning_rate": 0.01,
        "learner.weight_decay": 1e-4,
        "learner.gamma": 0.5,
        "scorer.images": 60,
        "cluster.evaluation_images": 16,
        "cluster.evaluation_seconds": 900,
    },
    "paper-fast": _PAPER_PROTOCOL
    | {
        "neck.width": 128,
        "neck.epochs": 5,
        "agent.hidden": 192,
        "rollout.episodes": 1024,
        "replay.capacity": 400_000,
        "replay.samples_per_insert": 2,
        "learner.gamma": 0.3,
        "learner.batch": 1536,
        "learner.target_every": 50,
        "scorer.c": 0.0004,
        "scorer.negative_iou": 0.4,
        "scorer.positive_iou": 0.7,
        "cluster.evaluation_images": 64,
    },
    "structured": {"method": "structured", "neck.width": 128, "neck.epochs": 3},
    "structured-paper": {
        "method": "structured",
        "structured.features": "words",
        "structured.c": [1, 100],
        "structured.binary_c": [1, 100, 10_000],
        "structured.tolerance": 0.05,
    },
}


def build_config(
    preset: str | Config = "default",
    file: Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Config:
    """`overrides` has dotted keys, such as {"learner.gamma": 0.9}."""
    if isinstance(preset, str) and preset not in PRESETS:
        raise ConfigError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    base = PRESETS[preset] if isinstance(preset, str) else flatten(preset.model_dump())
    values = base | (read_settings(file) if file else {}) | flatten(overrides or {})
    if isinstance(name := values.get("backbone.name"), str | Path) and Path(name).is_dir():
        values["backbone.name"] = str(Path(name).absolute())  # the model is used from anywhere
    known = flatten(Config().model_dump())
    nested: dict[str, Any] = {}
    for key, value in values.items():
        if key not in known:
            raise ConfigError(f"There is no setting {_shown(key)}. {_suggest(key, known)}")
        section, _, field = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[field] = value
    try:
        return Config.model_validate(nested)
    except ValidationError as error:
        raise ConfigError(" ".join(_explain(error))) from None


def read_settings(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ConfigError(f"{file}: is over {MAX_FILE_BYTES:,} bytes, too long for settings.")
        return flatten(_parse_toml(content.decode("utf-8-sig"), source=file))
    except (OSError, ValueError) as error:
        raise ConfigError(f"{file}: can't be read as UTF-8 TOML ({error}).") from error


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE pairs, where VALUE is TOML, or else plain text."""
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise ConfigError(f"--set takes KEY=VALUE, such as seed=1, not {assignment!r}.")
        try:
            values[key] = _parse_toml(f"value = {text}", source=f"--set {_shown(key)}")["value"]
        except ValueError:
            values[key] = text
    return values


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    """{"neck": {"width": 8}} becomes {"neck.width": 8}. Sections do not nest any deeper."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            flat[str(key)] = value
    return flat


def _parse_toml(text: str, source: str | Path) -> dict[str, Any]:
    if text.count(".") <= MAX_DOTS:
        with suppress(RecursionError):
            return tomllib.loads(text)
    raise ConfigError(f"{source}: is nested too deeply. A setting is a value, or a list of values.")


def _shown(value: object) -> str:
    """A repr that is short however long or deep the value."""
    shortener = reprlib.Repr()
    shortener.maxstring, shortener.maxlevel = 80, 2
    return shortener.repr(value)


def _suggest(key: str, known: Iterable[str]) -> str:
    close = [name for name in known if name.endswith(f".{key}")]
    close = close or difflib.get_close_matches(key, known, n=1)
    return f"Did you mean {' or '.join(close)}?" if close else "See docs/settings.md."


def _explain(error: ValidationError) -> Iterator[str]:
    for fault in error.errors():
        message = fault["msg"].removeprefix("Value error, ")
        if fault["loc"]:
            key = ".".join(part for part in fault["loc"] if isinstance(part, str))
            reason = message.replace("Input should", "it should").replace("tuple", "list")
            yield f"{key} can't be {_shown(fault['input'])}: {reason}."
        else:
            yield f"{message}."
