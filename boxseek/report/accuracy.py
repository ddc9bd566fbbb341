"""The report's headline figures, each class's precision-recall curve, and recall."""

from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from boxseek.evaluation.diagnosis import MISTAKES, Fate, Verdict
from boxseek.report import paper
from boxseek.report.charts import Axis, Chart, Series
from boxseek.report.findings import Findings
from boxseek.report.section import Section
from boxseek.report.wording import VERDICTS, Term

MAX_CURVES = 200  # with more classes than this, the weakest are drawn
_RECALLS = np.linspace(0, 1, 101)


class ClassCard(NamedTuple):
    name: str
    ap: float
    objects: int
    chart: Chart
    verdicts: list[tuple[Term, float]]


def headline(findings: Findings) -> dict[str, Any]:
    diagnosis = findings.diagnosis
    kept = diagnosis.detections.confidence >= findings.card.confidence
    found = int((diagnosis.objects.fate == Fate.FOUND).sum())
    wrong = int(np.isin(diagnosis.detections.verdict[kept], MISTAKES).sum())
    objects = int(diagnosis.scored.sum())
    aps = [diagnosis.curve(class_id).eleven_point_ap() for class_id in diagnosis.scored_classes]
    return {
        "objects": objects,
        "precision": found / max(found + wrong, 1),
        "recall": found / max(objects, 1),
        "labels_changed": abs(fmean(aps or [0.0]) - findings.scores["map"]) > 1e-3,
    }


def class_section(findings: Findings) -> Section:
    counts = findings.dataset.object_counts()
    cards = [_card(findings, c, int(counts[c])) for c in findings.diagnosis.scored_classes]
    values = {
        "cards": sorted(cards, key=lambda card: -card.ap)[-MAX_CURVES:],
        "scored": len(cards),
        "absent": [findings.dataset.classes[c] for c in np.flatnonzero(counts == 0)],
        "verdicts": [VERDICTS[verdict] for verdict in (Verdict.CORRECT, *MISTAKES)],
    }
    return Section("classes", "Classes", "classes.html", values)


def recall_section(findings: Findings) -> Section:
    diagnosis = findings.diagnosis
    most = int(np.bincount(diagnosis.detections.image).max(initial=1))
    proposals = np.unique(np.geomspace(1, most, 60).round().astype(int))
    theirs = list(paper.RECALL), list(paper.RECALL.values())
    chart = Chart(
        "Recall against the number of proposals",
        Axis.powers_of_ten("proposals an image", max(most, *paper.RECALL)),
        Axis.share(),
        [
            Series(proposals, diagnosis.recall_at(proposals), name="this run"),
            Series(*theirs, "grey", "dots", "the paper, on VOC 2007"),
        ],
    )
    at_ten, at_most = diagnosis.recall_at(np.array([10, most]))
    values = {"chart": chart, "at_ten": at_ten, "at_most": at_most}
    return Section("recall", "Recall", "recall.html", values)


def _card(findings: Findings, class_id: int, objects: int) -> ClassCard:
    name, curve = findings.dataset.classes[class_id], findings.diagnosis.curve(class_id)
    reached = curve.recall.max(initial=0)
    recalls = np.append(_RECALLS[reached > _RECALLS], reached)
    precisions = curve.precision_at(recalls)
    threshold = curve.recall[curve.confidence >= findings.card.confidence][-1:]
    chart = Chart(
        f"Precision against recall for {name}",
        Axis("", (0, 0.5, 1)),
        Axis("", (0, 0.5, 1)),
        [
            Series(recalls, precisions, style="area"),
            Series(recalls, precisions),
            Series(threshold, curve.precision_at(threshold), "ink", "dots"),
        ],
        size=(190, 130),
        margins=(24, 8, 6, 18),
    )
    leading = findings.diagnosis.leading_verdicts(class_id)
    shares = [(VERDICTS[v], (leading == v).sum() / objects) for v in (Verdict.CORRECT, *MISTAKES)]
    return ClassCard(name, curve.eleven_point_ap(), objects, chart, shares)
