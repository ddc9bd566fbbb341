"""The default agent's report, and a section that sets the run beside the paper's figures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from boxseek.evaluation.diagnosis import MISSES
from boxseek.methods.agent.agent import TorchSearcher
from boxseek.methods.agent.detection import AgentPipeline
from boxseek.report.findings import Findings
from boxseek.report.page import MAX_TRACED, write_report
from boxseek.report.section import Section
from boxseek.report.tracing import Detect, Traced

TRACING_SECONDS = 48


def report(run: Path, pipeline: AgentPipeline, detect: Detect) -> Path:
    assert isinstance(pipeline.searcher, TorchSearcher)
    images = min(max(2, pipeline.searcher.agent.builder.images_within(TRACING_SECONDS)), MAX_TRACED)
    return write_report(run, detect, images=images, comparison=paper_section)


def paper_section(findings: Findings, traced: Sequence[Traced]) -> Section:
    """This run's side of the table. The paper's, from its section 5, is in the template."""
    diagnosis = findings.diagnosis
    searches = [search for one in traced for search in one.searches]
    moves = np.array([search.step for search in searches if search.correct and search.triggered])
    company = diagnosis.objects.company[np.isin(diagnosis.objects.fate, MISSES)]
    values = {
        "recalls": diagnosis.recall_at(np.array([10, len(diagnosis.detections.image)])),
        "triggered": len(moves),
        "moves": (np.median(moves), moves.mean(), np.mean(moves == 0)) if len(moves) else None,
        "in_company": np.mean(company > 1) if len(company) else None,
    }
    return Section("paper", "The paper", "paper.html", values)
