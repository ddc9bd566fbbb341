"""The default agent's report, which has the player and the statistics of its searches."""

from pathlib import Path

from boxseek.methods.agent.detection import AgentPipeline
from boxseek.report.page import write_report
from boxseek.report.tracing import Detect


def report(run: Path, pipeline: AgentPipeline, detect: Detect) -> Path:
    return write_report(run, detect)
