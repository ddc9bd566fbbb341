"""The ways to detect. Each is a package that implements `Method`.

A package imports its parts on first use, so that prediction loads nothing of training.
"""

from typing import TYPE_CHECKING

from boxseek.config.schema import Config
from boxseek.methods import agent, paper, structured

if TYPE_CHECKING:
    from boxseek.methods.protocol import Method


def method_for(config: Config) -> "Method":
    if config.method == "structured":
        return structured
    if config.agent.starts == "paper":
        return paper
    return agent
