"""Starts training on a small data set from the packaged model's weights."""

from collections.abc import Callable
from dataclasses import replace

from torch import Tensor

from boxseek.config.data_defaults import ENOUGH_IMAGES
from boxseek.config.schema import Config
from boxseek.data.problems import some
from boxseek.runs.model import PACKAGED_MODEL, StoredModel
from boxseek.runs.seen_images import seen_images
from boxseek.training.inputs import Inputs

_PER_CLASS = ("heads.evidence.", "class_embedding.", "class_heads.")  # not inherited


def head_start(
    config: Config, inputs: Inputs, note: Callable[[str], None]
) -> dict[str, dict[str, Tensor]]:
    """The weights that the `neck` and the `agent` begin with. `note` tells the user."""
    is_wanted = config.head_start and config.uses_neck and len(inputs.data.train) < ENOUGH_IMAGES
    if not is_wanted:
        return {}
    model = StoredModel.load(PACKAGED_MODEL)
    theirs = model.card.config
    if reason := _obstacle(model, config, inputs):
        note(f"Not starting from the packaged model's weights: {reason}.")
        return {}
    note("Starting from the packaged model's weights.")
    return {
        part: {k: value for k, value in model.parts[part].items() if not k.startswith(_PER_CLASS)}
        for part in (["neck", "agent"] if theirs.agent == config.agent else ["neck"])
    }


def _obstacle(model: StoredModel, config: Config, inputs: Inputs) -> str | None:
    if model.card.backbone_sha256 != inputs.backbone_sha256:
        return "they are for another backbone"
    if _shape(model.card.config) != _shape(config):
        return "they are for other backbone.layers, neck.width or neck.channels"
    train, held_out = inputs.data.train, inputs.data.held_out
    pictures = replace(train, samples=train.samples + held_out.samples)
    if seen := seen_images(model.parts["data"], pictures, with_labels=False):
        return (
            f"it was trained on {len(seen):,} of these pictures "
            f"({some([path.name for path in seen])}), which would inflate the scores"
        )
    return None


def _shape(config: Config) -> tuple[object, ...]:
    return config.backbone.layers, config.neck.width, config.neck.channels
