"""Does the agent find the boxes? Its mAP beside that of the same searches with random moves.

python -m benchmarks.moves RUN
"""

import sys
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.common import show
from benchmarks.runs import FinishedRun
from boxseek.common.windows import Window
from boxseek.evaluation.average_precision import score
from boxseek.methods.agent.actions import TRIGGER
from boxseek.methods.agent.agent import greedy
from boxseek.methods.agent.ranking import rank


def random_move(q: Tensor) -> Tensor:
    """Never the trigger, so every search attends to as many boxes as it may."""
    return torch.randint(TRIGGER, q.shape[:1], device=q.device)


def main(run: Path) -> None:
    finished = FinishedRun(run)
    torch.manual_seed(0)
    for name, policy, modes in (
        ("The agent's moves", greedy, ("final", "attended", "triggered")),
        ("Random moves", random_move, ("attended",)),
    ):
        searches, settings = list(finished.searches(policy)), finished.config.search
        for mode in modes:
            found = [
                rank(one, Window.whole((s.width, s.height)), settings, mode) for s, one in searches
            ]
            show(f"{name}, {mode} boxes", 100 * score(finished.dataset, found).map, "mAP")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
