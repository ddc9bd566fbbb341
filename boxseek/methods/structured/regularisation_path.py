"""Constraint generation over a rising range of C."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from boxseek.methods.structured.features import LabelledImage
from boxseek.methods.structured.oracle import Constraints, most_violated
from boxseek.methods.structured.solver import Solver

MAX_ROUNDS = 200


class RegularisationPath:
    """Solves for each C in ascending order, warm-starting each from the one before.

    while not course.done:
        course.update(most_violated(images, class_id, course.solver.weights))
    """

    def __init__(self, dimensions: int, c_values: Sequence[float], tolerance: float) -> None:
        self.solver = Solver(dimensions, c_values[0], tolerance)
        self.trained: list[NDArray[np.float64]] = []
        self.objective, self.gap = np.inf, 1.0  # of the latest round
        self._c_values, self._rounds = c_values, 0

    @property
    def done(self) -> bool:
        return len(self.trained) == len(self._c_values)

    def update(self, found: Constraints, *, last: bool = False) -> None:
        """With `last`, the present C ends as soon as it has any weights, whatever its gap."""
        solver = self.solver
        solver.update(found)
        self.objective, self.gap, self._rounds = solver.objective, solver.gap, self._rounds + 1
        if solver.converged or self._rounds >= MAX_ROUNDS or (last and solver.best_weights.any()):
            self.trained.append(solver.best_weights)
            self._rounds = 0
            if not self.done:
                solver.raise_c(self._c_values[len(self.trained)])


def train_structured(
    images: Sequence[LabelledImage],
    class_id: int,
    c_values: Sequence[float],
    tolerance: float = 0.01,
) -> list[NDArray[np.float64]]:
    """Weights [D] for each C, with no cluster: this process is both oracle and learner."""
    course = RegularisationPath(images[0].features.cells().shape[1], c_values, tolerance)
    while not course.done:
        course.update(most_violated(images, class_id, course.solver.weights))
    return course.trained
