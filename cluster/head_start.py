"""Lets a small data set begin from the packaged model, which already knows where objects end."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, isin

from boxseek.cluster.outcome import Inputs
from boxseek.common.config import Config
from boxseek.common.model_files import PACKAGED_MODEL, StoredModel, fingerprints
from boxseek.learner.schedules import ENOUGH_IMAGES

_OF_CLASSES = ("heads.evidence.", "class_embedding.", "class_heads.")


def head_start(
    config: Config, inputs: Inputs, state: Mapping[str, Any]
) -> dict[str, dict[str, Tensor]]:
    """The weights that the `neck` and the `agent` begin with. `state` is the checkpoint's."""
    is_wanted = config.head_start and config.uses_neck and len(inputs.data.train) < ENOUGH_IMAGES
    # A neck that has begun keeps the start that it had, since its schedule follows from that.
    if not is_wanted or not state.get("head_start", "neck" not in state):
        return {}
    model = StoredModel.load(PACKAGED_MODEL)
    theirs = model.card.config
    if model.card.backbone_sha256 != inputs.backbone_sha256 or _shape(theirs) != _shape(config):
        return {}
    if isin(fingerprints(inputs.keys.values()), model.parts["data"]["images"]).any():
        return {}  # it was trained on some of these images, and would flatter the run's scores
    return {
        part: {k: value for k, value in model.parts[part].items() if not k.startswith(_OF_CLASSES)}
        for part in (["neck", "agent"] if theirs.agent == config.agent else ["neck"])
    }


def _shape(config: Config) -> tuple[object, ...]:
    return config.backbone.layers, config.neck.width, config.neck.channels
