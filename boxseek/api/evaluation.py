"""`boxseek.evaluate`."""

from collections.abc import Sequence
from pathlib import Path

from boxseek.common.detections import Detections
from boxseek.common.errors import ConfigError, DataError
from boxseek.common.progress import Reporter
from boxseek.data.dataset import Dataset, class_key
from boxseek.data.loading import load_for_evaluation
from boxseek.data.problems import some
from boxseek.data.results import read_detections
from boxseek.evaluation.result import Result


def evaluate(
    data: str | Path,
    *,
    split: str | None = None,
    model: str | Path | None = None,
    detections: str | Path | None = None,
    backbone: str | Path | None = None,
    device: str = "auto",
    quiet: bool = False,
) -> Result:
    """Score a model, or a file of detections, by VOC 2007's rules and by COCO's.

    Args:
        data: A data set's path, or `voc2007`.
        split: The split to score; test if it is labelled, and val if not.
        model: A run's folder or its `model/`. Left out, it is the VOC model in the package.
        detections: A file that `predict --json` wrote, to score in place of a model.
        backbone: A folder with the backbone's weights, for a machine with no network.
        quiet: Print no notes or progress bars.
    """
    if model and detections:
        raise ConfigError("Give --model or --detections, not both.")
    reporter, dataset = Reporter(quiet=quiet), load_for_evaluation(data, split)
    for note in dataset.notes:
        reporter.note(note)
    if detections:
        return Result.of(dataset, read_detections(detections, dataset, warn=reporter.note))
    return Result.of(*_detect(dataset, model, backbone, reporter))


def _detect(
    dataset: Dataset, model: str | Path | None, backbone: str | Path | None, reporter: Reporter
) -> tuple[Dataset, Sequence[Detections]]:
    from boxseek.api.detector import Detector  # scoring a file of detections needs no torch

    detector = Detector.load(model, backbone=backbone)
    known = {class_key(name) for name in detector.classes}
    unknown = [name for name in dataset.classes if class_key(name) not in known]
    if len(unknown) == len(dataset.classes):
        raise DataError(
            f"The model finds {some(detector.classes)}, and the data has only {some(unknown)}. "
            "Pass the --model that was trained on this data."
        )
    # Classes that the user left out of training on purpose are left out of the mean too.
    missed = [] if detector.card.config.classes else unknown
    if missed:
        reporter.note(f"The model was not trained on these, so they score 0: {some(missed)}.")
    found = []
    with reporter.bar("Detect") as advance:
        for outcome in detector.stream((sample.path for sample in dataset), confidence=0):
            if isinstance(outcome, DataError):
                reporter.note(f"Its objects count as missed: {outcome}")
            found.append(
                Detections.empty() if isinstance(outcome, DataError) else outcome.detections
            )
            advance(len(found) / len(dataset), f"{len(found):,} of {len(dataset):,} images")
    return dataset.with_classes([*detector.classes, *missed]), found
