"""Close-ups of the most confident mistakes and of missed objects."""

from collections import Counter
from functools import partial

import numpy as np
from numpy.typing import NDArray

from boxseek.common.boxes import area, iou
from boxseek.compute.threads import map_on_cores
from boxseek.evaluation.diagnosis import MISSES, MISTAKES, Verdict
from boxseek.report.findings import Findings
from boxseek.report.pictures import Gallery, Outline, Tile, close_up, picture_section
from boxseek.report.section import Section
from boxseek.report.wording import FATES, VERDICTS, Term

MAX_TILES = 160  # in each gallery
MAX_OF_A_CLASS = 12


def gallery_section(findings: Findings) -> Section:
    found, objects = findings.diagnosis.detections, findings.diagnosis.objects
    wrong = np.isin(found.verdict, MISTAKES) & (found.confidence >= findings.card.confidence)
    mistakes = _choose(wrong, found.confidence, found.class_id)
    misses = _choose(np.isin(objects.fate, MISSES), area(objects.xyxy), objects.class_id)
    galleries = [
        Gallery(
            "The most confident mistakes",
            "Solid boxes are detections, and dashed ones are labels. A mistake that looks right "
            "often shows a label that is missing or loose.",
            list(map_on_cores(partial(_mistake, findings), mistakes)),
        ),
        Gallery(
            "Missed objects",
            f"Not found at confidence {findings.card.confidence:.2f}. The largest come first, "
            "since size does not excuse them.",
            list(map_on_cores(partial(_miss, findings), misses)),
        ),
    ]
    return picture_section("galleries", "Galleries", galleries)


def _choose(
    eligible: NDArray[np.bool_], priority: NDArray[np.floating], class_id: NDArray[np.int64]
) -> list[int]:
    """The rows to show, highest priority first. Classes get equal shares of the tiles."""
    rows = np.flatnonzero(eligible)
    rows = rows[np.argsort(-priority[rows], kind="stable")]
    seen: Counter[int] = Counter()
    turn = np.zeros(len(rows), int)
    for place, one in enumerate(class_id[rows].tolist()):
        turn[place] = seen[one]
        seen[one] += 1
    places = np.sort(np.argsort(turn, kind="stable")[:MAX_TILES])
    return [int(rows[place]) for place in places if turn[place] < MAX_OF_A_CLASS]


def _mistake(findings: Findings, row: int) -> Tile:
    found, objects = findings.diagnosis.detections, findings.diagnosis.objects
    names, target = findings.dataset.classes, found.target[row]
    name, outlines = names[found.class_id[row]], [Outline(found.xyxy[row], "detection")]
    caption = f"{name} {found.confidence[row]:.2f}"
    if target >= 0:
        outlines.insert(0, Outline(objects.xyxy[target], "truth"))
        confused = found.verdict[row] == Verdict.CONFUSED
        caption += (
            f", on {names[objects.class_id[target]]}"
            if confused
            else f", IoU\u00a0{found.iou[row]:.2f}"
        )
    return _tile(findings, found.image[row], outlines, VERDICTS[found.verdict[row]], name, caption)


def _miss(findings: Findings, row: int) -> Tile:
    found, objects = findings.diagnosis.detections, findings.diagnosis.objects
    names, suspect = findings.dataset.classes, objects.suspect[row]
    caption = name = names[objects.class_id[row]]
    outlines = [Outline(objects.xyxy[row], "truth")]
    if suspect >= 0:
        outlines.append(Outline(found.xyxy[suspect], "detection"))
        if (guess := names[found.class_id[suspect]]) != name:
            caption += f", taken for {guess}"
        else:
            overlap = iou(found.xyxy[suspect], objects.xyxy[row])
            caption += f" {found.confidence[suspect]:.2f}, IoU\u00a0{overlap:.2f}"
    return _tile(findings, objects.image[row], outlines, FATES[objects.fate[row]], name, caption)


def _tile(
    findings: Findings, image: int, outlines: list[Outline], term: Term, name: str, caption: str
) -> Tile:
    sample = findings.dataset[image]
    source, view = close_up(sample, np.stack([outline.xyxy for outline in outlines]))
    return Tile(source, term.name, caption, name, term.tone, sample.path.name, view, outlines)
