"""An agent's part of the report: the player and the statistics of its searches."""

from pathlib import Path

from boxseek.methods.agent.detection import AgentPipeline
from boxseek.report.page import MAX_TRACED, write_report
from boxseek.report.tracing import Detect

TRACING_SECONDS = 48


def report(run: Path, pipeline: AgentPipeline, detect: Detect) -> Path:
    return write_report(run, detect, images=images_to_trace(pipeline))


def images_to_trace(pipeline: AgentPipeline) -> int:
    return min(max(2, pipeline.agent.builder.images_within(TRACING_SECONDS)), MAX_TRACED)
