"""`boxseek.evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from boxseek.common.detections import Detections
from boxseek.common.errors import ConfigError, DataError
from boxseek.common.progress import Reporter
from boxseek.data.dataset import Dataset, class_key
from boxseek.data.loading import load_for_evaluation
from boxseek.data.outputs import OutputFolder
from boxseek.data.problems import some
from boxseek.data.results import read_detections
from boxseek.evaluation.result import Result


class _Scored(NamedTuple):
    result: Result
    dataset: Dataset  # with the class ids of `found`
    found: list[Detections]
    detector: str  # what the report calls it
    threshold: float | None = None


def evaluate(
    data: str | Path,
    *,
    split: str | None = None,
    model: str | Path | None = None,
    detections: str | Path | None = None,
    report: str | Path | None = None,
    backbone: str | Path | None = None,
    device: str = "auto",
    quiet: bool = False,
) -> Result:
    """Score a model, or a file of detections, by VOC 2007's rules and by COCO's.

    Args:
        data: A data set's path, or `voc2007`.
        split: The split to score; test if it is labelled, and val if not.
        model: A run's folder or its `model/`. Left out, it is the VOC model in the package.
        detections: What `predict --json` wrote, or COCO results, to score in place of a model.
        report: An .html file to write a report to. It replaces only an earlier report.
        backbone: A folder with the backbone's weights, for a machine with no network.
        device: Where the model runs: `auto`, `cpu`, `cuda` or `cuda:N`.
        quiet: Print no notes or progress bars.
    """
    if model and detections:
        raise ConfigError("Give --model or --detections, not both.")
    page = None if report is None else _claim_report(Path(report).expanduser())
    reporter, dataset = Reporter(quiet=quiet), load_for_evaluation(data, split)
    for note in dataset.notes:
        reporter.note(note)
    if detections:
        found = read_detections(detections, dataset, warn=reporter.note, data=data)
        scored = _Scored(Result.of(dataset, found), dataset, found, Path(detections).name)
    else:
        scored = _score_model(dataset, model, backbone, device, reporter)
    if page:
        _write_report(page, scored, data)
        reporter.note(f"Report: {page}")
    return scored.result


def _claim_report(page: Path) -> Path:
    """Refuses before the work is done, and not after."""
    if page.suffix.lower() not in (".html", ".htm"):
        raise DataError(f"{page}: is not the name of a web page. Name an .html file.")
    OutputFolder(page.parent).claim([Path(page.name)])
    return page


def _write_report(page: Path, scored: _Scored, data: str | Path) -> None:
    from boxseek.report.page import evaluation_report  # it needs torch

    result, dataset, found, detector, threshold = scored
    content = evaluation_report(
        result, dataset, found, data=data, detector=detector, threshold=threshold
    )
    OutputFolder(page.parent).write(Path(page.name), content)


def _score_model(
    dataset: Dataset,
    model: str | Path | None,
    backbone: str | Path | None,
    device: str,
    reporter: Reporter,
) -> _Scored:
    # Imported here because scoring a file of detections needs no torch.
    from boxseek.api.detector import Detector
    from boxseek.runs.model import PACKAGED_MODEL, StoredModel
    from boxseek.runs.seen_images import seen_images

    detector = Detector.load(model, device=device, backbone=backbone)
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
    stored = StoredModel.load(PACKAGED_MODEL if model is None else Path(model)).parts.get(
        "data", {}
    )
    if seen := seen_images(stored, dataset.with_classes(detector.classes), with_labels=True):
        reporter.note(
            f"The model was trained on {len(seen):,} of these {len(dataset):,} pictures "
            f"({some([path.name for path in seen])}), so it will score lower on new ones."
        )
    found = []
    with reporter.bar("Detect") as advance:
        for outcome in detector.stream((sample.path for sample in dataset), confidence=0):
            if isinstance(outcome, DataError):
                reporter.note(f"Its objects count as missed: {outcome}")
            found.append(
                Detections.empty() if isinstance(outcome, DataError) else outcome.detections
            )
            advance(len(found) / len(dataset), f"{len(found):,} of {len(dataset):,} images")
    dataset = dataset.with_classes([*detector.classes, *missed])
    result = replace(Result.of(dataset, found), trained_on=len(seen))
    name = "the packaged model" if model is None else Path(model).resolve().name
    return _Scored(result, dataset, found, name, detector.confidence)
