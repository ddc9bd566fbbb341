"""The role that solves the structured SVM, one class at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxseek.common.errors import RunError
from boxseek.methods.structured.oracle import Constraints
from boxseek.methods.structured.regularisation_path import RegularisationPath


class SolverLost(RunError):
    """This learner is new, so the class in hand must `begin` again."""


class SvmRound(NamedTuple):
    weights: NDArray[np.float64]  # where the oracles are to look next
    trained: list[NDArray[np.float64]] | None  # one for each C, once all are solved
    objective: float
    gap: float


class SvmLearner:
    """Call `begin`, then `update` with the oracles' answers until a round has `trained`."""

    def __init__(self) -> None:
        self._path: RegularisationPath | None = None

    def begin(self, dimensions: int, c_values: Sequence[float], tolerance: float) -> None:
        self._path = RegularisationPath(dimensions, c_values, tolerance)

    def update(self, parts: Sequence[Constraints], last: bool) -> SvmRound:
        """With `last`, take the best weights so far, whatever the gap."""
        if (course := self._path) is None:
            raise SolverLost
        course.update(Constraints.join(parts), last=last)
        solver = course.solver
        trained = course.trained if course.done else None
        return SvmRound(solver.weights.copy(), trained, course.objective, course.gap)
