"""An agent's part of the report: the player and the statistics of its searches."""

from pathlib import Path

from boxseek.methods.agent.detection import AgentPipeline
from boxseek.report.page import MAX_TRACED, write_report
from boxseek.report.tracing import Detect

TRACING_SECONDS = 48


def report(run: Path, pipeline: AgentPipeline, detect: Detect) -> Path:
    affordable = pipeline.agent.builder.images_within(TRACING_SECONDS)
    return write_report(run, detect, images=min(max(2, affordable), MAX_TRACED))
