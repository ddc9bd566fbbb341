"""What a report is made from: labelled images, and the detections in them, judged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from boxseek.common.errors import DataError, RunError
from boxseek.data.dataset import Dataset
from boxseek.data.loading import load_for_training
from boxseek.data.results import read_detections
from boxseek.data.source import open_source
from boxseek.data.splits import paths_of
from boxseek.evaluation.diagnosis import Diagnosis, diagnose
from boxseek.evaluation.result import Result
from boxseek.runs.documents import read_document
from boxseek.runs.folder import RunFolder
from boxseek.runs.model import Card, StoredModel


@dataclass(frozen=True)
class Findings:
    scores: dict[str, Any]  # a `Result`, as in eval/scores.json
    dataset: Dataset  # the images that were scored
    diagnosis: Diagnosis
    card: Card | None = None  # of the model, where these are a run's findings

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        """The findings on a run's held-out images."""
        record = folder.read_record()
        if not (folder.scores.exists() and folder.detections.exists()):
            raise RunError(
                f"{folder.path}: has no scores to report on yet. Finish it with `train --resume`."
            )
        card = StoredModel.load(folder.model).card
        try:
            data = load_for_training(
                record["data"],
                record["split"],
                card.config.classes,
                separate_copies=record["separate_copies"],
            )
            dataset = _scored_part(data.held_out.with_classes(card.classes), folder)
            detections = read_detections(folder.detections, dataset)
        except DataError as error:
            raise RunError(
                f"{folder.path}: its report needs the data that it was trained on, which has moved "
                f"or changed. Put it back at {', '.join(record['data'])}. ({error})"
            ) from error
        scores = read_document(folder.scores, Result, RunError).to_json()
        return cls(scores, dataset, diagnose(dataset, detections, card.confidence), card)


def count_set_aside(dataset: Dataset, data: Sequence[str | Path]) -> int:
    """How many of these images a seeded split chose, and not the files at `data`."""
    if dataset.split == "held-out":
        return len(dataset)
    if "val" not in dataset.split.split("+"):
        return 0
    # Copies change which images a seeded split takes, but not whether there is one.
    sources = [open_source(path, separate_copies=False) for path in data]
    seeded = [sample for source in sources if source.seeded for sample in source.everything]
    return len(paths_of(seeded) & paths_of(dataset.samples))


def _scored_part(held_out: Dataset, folder: RunFolder) -> Dataset:
    """A run that was short of time scores only the images that it lists."""
    if not folder.images.exists():
        return held_out
    paths = read_document(folder.images, list[str], RunError)
    by_path = {sample.path.resolve(): sample for sample in held_out}
    try:
        return replace(held_out, samples=[by_path[Path(path).resolve()] for path in paths])
    except KeyError as error:
        raise DataError(f"{error.args[0]}: is no longer in {held_out.split}.") from None
