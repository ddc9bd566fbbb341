"""Close-ups of the most confident mistakes and of missed objects."""

from collections import Counter
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxseek.common.boxes import area, iou
from boxseek.common.errors import DataError
from boxseek.compute.threads import map_on_cores
from boxseek.evaluation.diagnosis import MISSES, MISTAKES, Verdict
from boxseek.report.findings import Findings
from boxseek.report.pictures import Gallery, Outline, Scene, Tile, close_up, picture_section
from boxseek.report.section import Section
from boxseek.report.wording import FATES, VERDICTS, Term, fixed

MAX_TILES = 100  # in each gallery
SCENES_BYTES = 1_800_000  # for all the whole pictures that the tiles open


class _Case(NamedTuple):
    image: int
    outlines: list[Outline]
    term: Term
    name: str
    caption: str


def gallery_section(findings: Findings) -> Section:
    diagnosis, names = findings.diagnosis, findings.dataset.classes
    found, objects = diagnosis.detections, diagnosis.objects
    wrong, missed = np.isin(found.verdict, MISTAKES) & diagnosis.kept, np.isin(objects.fate, MISSES)
    mistakes = [_mistake(findings, row) for row in _choose(wrong, found.confidence, found.class_id)]
    misses = [_miss(findings, row) for row in _choose(missed, area(objects.xyxy), objects.class_id)]
    scenes = _scenes(findings, sorted({case.image for case in mistakes + misses}))

    def tiles(cases: list[_Case]) -> list[Tile]:
        readable = [case for case in cases if case.image in scenes]
        return list(map_on_cores(partial(_tile, scenes), readable))

    galleries = [
        Gallery(
            "The most confident mistakes",
            "Solid boxes are detections, and dashed ones are labels. A mistake that looks right "
            "often shows a label that is missing or loose.",
            tiles(mistakes),
            Counter(names[class_id] for class_id in found.class_id[wrong]),
        ),
        Gallery(
            "Missed objects",
            f"Not found at confidence {diagnosis.threshold:g}. The largest come first, since size "
            "does not excuse them.",
            tiles(misses),
            Counter(names[class_id] for class_id in objects.class_id[missed]),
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
    return [int(rows[place]) for place in np.sort(np.argsort(turn, kind="stable")[:MAX_TILES])]


def _mistake(findings: Findings, row: int) -> _Case:
    found, objects = findings.diagnosis.detections, findings.diagnosis.objects
    names, target = findings.dataset.classes, found.target[row]
    name, outlines = names[found.class_id[row]], [Outline(found.xyxy[row], "detection")]
    caption = f"{name} {fixed(found.confidence[row])}"
    if target >= 0:
        outlines.insert(0, Outline(objects.xyxy[target], "truth"))
        if found.verdict[row] == Verdict.CONFUSED:
            caption += f", on {names[objects.class_id[target]]}"
        caption += f", IoU\u00a0{fixed(found.iou[row])}"
    return _Case(int(found.image[row]), outlines, VERDICTS[found.verdict[row]], name, caption)


def _miss(findings: Findings, row: int) -> _Case:
    found, objects = findings.diagnosis.detections, findings.diagnosis.objects
    names, suspect = findings.dataset.classes, objects.suspect[row]
    caption = name = names[objects.class_id[row]]
    outlines = [Outline(objects.xyxy[row], "truth")]
    if suspect >= 0:
        outlines.append(Outline(found.xyxy[suspect], "detection"))
        if (guess := names[found.class_id[suspect]]) != name:
            caption += f", taken for {guess}"
        else:
            overlap = float(iou(found.xyxy[suspect], objects.xyxy[row]))
            caption += f" {fixed(found.confidence[suspect])}, IoU\u00a0{fixed(overlap)}"
    return _Case(int(objects.image[row]), outlines, FATES[objects.fate[row]], name, caption)


def _scenes(findings: Findings, images: list[int]) -> dict[int, Scene]:
    """By image. One that can't be read is left out, though its objects count as missed."""

    def scene(image: int) -> Scene | None:
        with suppress(DataError):
            return Scene.of(findings.dataset, image, SCENES_BYTES // len(images))
        return None

    return {one.image: one for one in map_on_cores(scene, images) if one}


def _tile(scenes: dict[int, Scene], case: _Case) -> Tile:
    scene, term = scenes[case.image], case.term
    source, view = close_up(scene.sample, np.stack([outline.xyxy for outline in case.outlines]))
    return Tile(source, term.name, case.caption, case.name, term.tone, view, case.outlines, scene)
