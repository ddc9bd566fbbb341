"""Lets a small data set begin from the packaged model, which already knows where objects end."""

from collections.abc import Callable

from torch import Tensor, isin

from boxseek.config.data_defaults import ENOUGH_IMAGES
from boxseek.config.schema import Config
from boxseek.runs.model import PACKAGED_MODEL, StoredModel, fingerprints
from boxseek.training.inputs import Inputs

_OF_CLASSES = ("heads.evidence.", "class_embedding.", "class_heads.")


def head_start(
    config: Config, inputs: Inputs, note: Callable[[str], None]
) -> dict[str, dict[str, Tensor]]:
    """The weights that the `neck` and the `agent` begin with. `note` tells the user."""
    is_wanted = config.head_start and config.uses_neck and len(inputs.data.train) < ENOUGH_IMAGES
    if not is_wanted:
        return {}
    model = StoredModel.load(PACKAGED_MODEL)
    theirs = model.card.config
    if model.card.backbone_sha256 != inputs.backbone_sha256 or _shape(theirs) != _shape(config):
        return {}
    if isin(fingerprints(inputs.keys.values()), model.parts["data"]["images"]).any():
        return {}  # it was trained on some of these images, and would flatter the run's scores
    note("Starting from the packaged model's weights.")
    return {
        part: {k: value for k, value in model.parts[part].items() if not k.startswith(_OF_CLASSES)}
        for part in (["neck", "agent"] if theirs.agent == config.agent else ["neck"])
    }


def _shape(config: Config) -> tuple[object, ...]:
    return config.backbone.layers, config.neck.width, config.neck.channels
