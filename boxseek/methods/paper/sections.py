"""The paper's agent is reported on as the default one is."""

from boxseek.methods.agent.sections import report

__all__ = ["report"]
