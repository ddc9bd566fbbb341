"""What kinds of mistake the detector makes, and which objects it finds hard."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from boxseek.evaluation.diagnosis import MISSES, MISTAKES, Diagnosis, Verdict
from boxseek.evaluation.sensitivity import MIN_OBJECTS, sensitivities
from boxseek.report.findings import Findings
from boxseek.report.section import Section
from boxseek.report.wording import FATES, VERDICTS, Term

MAX_CONFUSIONS = 5


class Cause(NamedTuple):
    term: Term
    cases: int
    gain: float | None = None  # how much mAP would rise without these cases


def error_section(findings: Findings) -> Section:
    diagnosis, objects = findings.diagnosis, findings.diagnosis.objects
    verdicts = Counter(diagnosis.detections.verdict[diagnosis.kept].tolist())
    as_it_is = diagnosis.map_without(Verdict.IGNORED)
    company = objects.company[np.isin(objects.fate, MISSES)]
    values = {
        "mistakes": [
            Cause(VERDICTS[kind], verdicts[kind], diagnosis.map_without(kind) - as_it_is)
            for kind in MISTAKES
        ],
        "misses": [Cause(FATES[fate], int((objects.fate == fate).sum())) for fate in MISSES],
        "in_company": int((company > 1).sum()),
        "confusions": _confusions(diagnosis, findings.dataset.classes),
    }
    return Section("errors", "Errors", "errors.html", values)


def sensitivity_section(findings: Findings) -> Section | None:
    if not (measured := sensitivities(findings.dataset, findings.diagnosis)):
        return None
    values = {"measured": measured, "least_objects": MIN_OBJECTS}
    return Section("sensitivity", "Sensitivity", "sensitivity.html", values)


def _confusions(diagnosis: Diagnosis, names: list[str]) -> list[tuple[str, str, int]]:
    """The labelled class, the class that it was taken for, and how often."""
    found = diagnosis.detections
    rows = (found.verdict == Verdict.CONFUSED) & diagnosis.kept
    labelled = diagnosis.objects.class_id[found.target[rows]]
    pairs = Counter(zip(labelled, found.class_id[rows], strict=True))
    return [(names[a], names[b], count) for (a, b), count in pairs.most_common(MAX_CONFUSIONS)]
