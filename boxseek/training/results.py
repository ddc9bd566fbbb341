"""What a method's training gives back, and how that is saved in the run's folder."""

import json
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from boxseek.common.detections import Detections
from boxseek.common.files import write_atomically
from boxseek.data.dataset import Dataset
from boxseek.data.results import to_records
from boxseek.evaluation.average_precision import best_confidence, score
from boxseek.evaluation.result import Result
from boxseek.runs.model import Card, StoredModel
from boxseek.runs.seen_images import describe_images
from boxseek.training.inputs import Inputs
from boxseek.training.session import Session
from boxseek.vision.backbones.weights import revision_of

# The threshold with the best F1 on VOC 2007 val. A run that holds out a test split takes this,
# since nothing may be tuned on test.
USUAL_CONFIDENCE = 0.36


@dataclass(frozen=True)
class Outcome:
    parts: dict[str, dict[str, Tensor]]  # the model's weights, by part
    held_out: Dataset
    found: list[dict[Any, Detections]]  # in each held-out image, by kind of box, `final` among them
    updates: int


def half_precision(state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: value.half() for name, value in state.items()}


def save_results(session: Session, inputs: Inputs, outcome: Outcome) -> None:
    """Write `model/` and `eval/`."""
    folder, dataset = session.folder, outcome.held_out
    by_kind = {kind: [one[kind] for one in outcome.found] for kind in outcome.found[0]}
    scores = {kind: score(dataset, found) for kind, found in by_kind.items()}
    session.record_scores(scores, updates=outcome.updates)

    final = by_kind["final"]
    confidence = USUAL_CONFIDENCE if "test" in dataset.split else best_confidence(dataset, final)
    card = Card(
        classes=dataset.classes,
        declared_classes=dict(inputs.data.train.declared_classes),
        confidence=round(confidence, 3),
        backbone_sha256=inputs.backbone_sha256,
        backbone_revision=revision_of(session.config.backbone.name, inputs.backbone_sha256),
        config=session.config,
    )
    seen = describe_images(inputs.data.train, inputs.keys)
    StoredModel(card, outcome.parts | {"data": seen}).save(folder.model)

    summary = Result.of(dataset, final, scores["final"]).to_json()
    summary["boxes"] = {kind: one.to_json() for kind, one in scores.items() if kind != "final"}
    write_atomically(folder.scores, json.dumps(summary, indent=2) + "\n")
    paths = [str(sample.path.absolute()) for sample in dataset]
    pairs = zip(paths, final, strict=True)
    records = [row for path, one in pairs for row in to_records(path, one, dataset.classes)]
    write_atomically(folder.detections, json.dumps(records))
    write_atomically(folder.images, json.dumps(paths))
