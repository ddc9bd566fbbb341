"""The report's headline figures, and recall against the number of detections."""

from statistics import fmean
from typing import Any

import numpy as np

from boxseek.evaluation.diagnosis import MISTAKES, Fate
from boxseek.report.charts import Axis, Chart, Series
from boxseek.report.findings import Findings
from boxseek.report.section import Section
from boxseek.report.wording import BOXES, Term


def headline(findings: Findings) -> dict[str, Any]:
    diagnosis = findings.diagnosis
    found = int((diagnosis.objects.fate == Fate.FOUND).sum())
    wrong = int(np.isin(diagnosis.detections.verdict[diagnosis.kept], MISTAKES).sum())
    aps = [diagnosis.curve(class_id).eleven_point_ap() for class_id in diagnosis.scored_classes]
    return {
        "objects": int(diagnosis.scored.sum()),
        "found": found,
        "kept": found + wrong,
        "labels_changed": abs(fmean(aps or [0.0]) - findings.scores["map"]) > 1e-3,
    }


def recall_section(findings: Findings) -> Section:
    diagnosis = findings.diagnosis
    most = int(np.bincount(diagnosis.detections.image).max(initial=1))
    counts = np.unique(np.geomspace(1, most, 60).round().astype(int))
    chart = Chart(
        "Recall against the number of detections",
        Axis.powers_of_ten("detections an image", most),
        Axis.share(),
        [Series(counts, diagnosis.recall_at(counts), style="line" if most > 1 else "dots")],
    )
    kinds = {"final": findings.scores} | findings.scores["boxes"]
    values = {
        "chart": chart,
        "recalls": diagnosis.recall_at(np.array([1, 10, most])),
        "boxes": [(BOXES.get(kind, Term(kind)), scores["map"]) for kind, scores in kinds.items()],
    }
    return Section("recall", "Recall", "recall.html", values)
