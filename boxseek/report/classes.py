"""Each class's precision-recall curve, and what it gives at each confidence threshold."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxseek.evaluation.average_precision import Curve
from boxseek.evaluation.diagnosis import MISTAKES, Verdict
from boxseek.report.charts import Axis, Chart, Series
from boxseek.report.findings import Findings
from boxseek.report.section import Section
from boxseek.report.wording import VERDICTS, Term, percent

MAX_CURVES = 200  # with more classes than this, the weakest are drawn
STEPS_OF_RECALL = 24
_VERDICTS = (Verdict.CORRECT, *MISTAKES)


class Point(NamedTuple):
    """A threshold that classes.js can show: its place on the chart, and its figures as text."""

    x: float
    y: float
    threshold: str
    precision: str
    recall: str


class ClassCard(NamedTuple):
    name: str
    ap: float
    objects: int
    chart: Chart
    points: list[Point]  # from the highest threshold down
    start: int  # the point at the report's own threshold
    verdicts: list[tuple[Term, float]]


def class_section(findings: Findings) -> Section:
    counts = findings.dataset.object_counts()
    cards = [_card(findings, c, int(counts[c])) for c in findings.diagnosis.scored_classes]
    values = {
        "cards": sorted(cards, key=lambda card: -card.ap)[-MAX_CURVES:],
        "scored": len(cards),
        "absent": [findings.dataset.classes[c] for c in np.flatnonzero(counts == 0)],
        "verdicts": [VERDICTS[verdict] for verdict in _VERDICTS],
    }
    return Section("classes", "Classes", "classes.html", values)


def _card(findings: Findings, class_id: int, objects: int) -> ClassCard:
    diagnosis, name = findings.diagnosis, findings.dataset.classes[class_id]
    curve = diagnosis.curve(class_id)
    thresholds = _thresholds(curve, diagnosis.threshold)
    kept = np.searchsorted(-curve.confidence, -thresholds.astype(np.float32), side="right")
    precision, recall = (np.append(0, values)[kept] for values in (curve.precision, curve.recall))
    heights = precision[kept > 0]
    drawn = np.append(0, recall[kept > 0]), np.append(heights[:1] if len(heights) else 0, heights)
    axis = Axis("", (0, 0.5, 1), percent=True)
    chart = Chart(
        f"Precision against recall for {name}",
        axis,
        axis,
        [Series(*drawn, style="area"), Series(*drawn)],
        size=(220, 140),
        margins=(38, 8, 14, 18),
    )
    places = zip(chart.across(recall), chart.down(precision), strict=True)
    points = [
        Point(x, y, f"{threshold:g}", percent(p) if count else "–", percent(r))
        for (x, y), threshold, count, p, r in zip(
            places, thresholds, kept, precision, recall, strict=True
        )
    ]
    found = diagnosis.detections
    verdicts = found.verdict[diagnosis.kept & (found.class_id == class_id)]
    counts = np.array([(verdicts == verdict).sum() for verdict in _VERDICTS])
    shares = zip((VERDICTS[v] for v in _VERDICTS), counts / max(counts.sum(), 1), strict=True)
    start = thresholds.tolist().index(diagnosis.threshold)
    return ClassCard(name, curve.eleven_point_ap(), objects, chart, points, start, list(shares))


def _thresholds(curve: Curve, own: float) -> NDArray[np.float64]:
    """Falling thresholds that span the curve, short enough to type, with `own` among them."""
    hits = np.flatnonzero(np.diff(curve.recall, prepend=0))
    spread = np.linspace(0, len(hits) - 1, min(len(hits), STEPS_OF_RECALL)).round().astype(int)
    # Through text, since as a float32 0.9 is a little less and would round down to 0.899.
    at_hits = curve.confidence[hits[spread]].astype(str).astype(float)
    tenths = np.arange(10) / 10
    tenths = tenths[tenths <= curve.confidence.max(initial=0)]
    return np.unique([own, *tenths, *np.floor(np.round(1000 * at_hits, 6)) / 1000])[::-1]
