"""The structured SVM of one class, by constraint generation (equations 2 to 6).

    solver = Solver(dimensions, c=1.0)
    while not solver.converged:
        solver.update(most_violated(images, class_id, solver.weights))
    weights = solver.best_weights

The working set's dual is a lower bound on the optimum, and the oracle's exact search makes each
round's primal objective an upper bound, so `gap` certifies the result.
"""

import numpy as np
from numpy.typing import NDArray

from boxseek.methods.structured.jit import compiled, vectorised
from boxseek.methods.structured.oracle import Constraints

IDLE_ROUNDS = 4  # a constraint that has had no weight for this long leaves the working set
MAX_SWEEPS = 300
INNER_GAP_SHARE = 0.2  # the working set is solved to this share of the true gap, not exactly


class Solver:
    """Minimises ½‖w‖² + C Σ ξ to a relative duality gap of `tolerance`."""

    def __init__(self, dimensions: int, c: float, tolerance: float = 0.01) -> None:
        if not (c > 0 and tolerance > 0):
            raise ValueError(f"C and the tolerance must be positive, not {c} and {tolerance}")
        self.c, self.tolerance, self.rounds = c, tolerance, 0
        self.weights = np.zeros(dimensions)  # where the oracle is to look next
        self.best_weights = np.zeros(dimensions)  # those with the lowest objective so far
        self.objective = np.inf
        self._examples = np.zeros(0, np.int64)
        # The working set, sorted by example.
        self._example = np.zeros(0, np.int64)
        self._difference = np.zeros((0, dimensions), np.float32)
        self._loss = np.zeros(0)
        self._alpha = np.zeros(0)
        self._idle = np.zeros(0, np.int64)

    @property
    def dual(self) -> float:
        return float(self._alpha @ self._loss - self.weights @ self.weights / 2)

    @property
    def gap(self) -> float:
        """At most this share of `objective` lies above the optimum."""
        return 1 - self.dual / self.objective if self.objective > 0 else 0.0

    @property
    def converged(self) -> bool:
        return self.gap <= self.tolerance

    def update(self, found: Constraints) -> None:
        """Take the oracle's answer to `weights`, from all the shards in any order, and re-solve."""
        order = np.argsort(found.example)
        found = Constraints._make(column[order] for column in found)
        self._check_complete(found.example)
        violation = found.loss - found.difference @ self.weights
        objective = float(self.weights @ self.weights / 2 + self.c * violation.clip(min=0).sum())
        if objective < self.objective:
            self.objective, self.best_weights = objective, self.weights.copy()
        self.rounds += 1
        if self.converged:
            return
        self._admit(found, violation > 0)
        starts = np.flatnonzero(np.diff(self._example, prepend=-1, append=-1))
        allowed = INNER_GAP_SHARE * (self.objective - self.dual)
        _ascend(
            self._difference, self._loss, starts, self._alpha, self.weights,
            self.c, allowed, self.rounds,
        )  # fmt: skip
        self._idle = np.where(self._alpha > 0, 0, self._idle + 1)

    def raise_c(self, c: float) -> None:
        """Go on with a larger C. The working set and its multipliers stay feasible."""
        if c < self.c:
            raise ValueError(f"C can only grow, but {c} is less than {self.c}")
        self.c, self.objective = c, np.inf

    def _check_complete(self, examples: NDArray[np.int64]) -> None:
        """A lost or repeated shard would make the gap a false certificate."""
        if self.rounds == 0:
            self._examples = np.unique(examples)
        if not np.array_equal(examples, self._examples):
            raise ValueError(
                f"expected one constraint for each of the same {len(self._examples)} examples "
                f"in every round, but got {len(examples)} constraints"
            )

    def _admit(self, found: Constraints, violated: NDArray[np.bool_]) -> None:
        keep = np.concatenate([self._idle < IDLE_ROUNDS, violated])
        example = np.concatenate([self._example, found.example])
        rows = np.flatnonzero(keep)[np.argsort(example[keep], kind="stable")]
        self._example = example[rows]
        self._difference = np.concatenate([self._difference, found.difference])[rows]
        self._loss = np.concatenate([self._loss, found.loss])[rows]
        self._alpha = np.pad(self._alpha, (0, len(violated)))[rows]
        self._idle = np.pad(self._idle, (0, len(violated)))[rows]


@compiled
def _ascend(
    difference: NDArray[np.float32],
    loss: NDArray[np.float64],
    starts: NDArray[np.intp],
    alpha: NDArray[np.float64],
    weights: NDArray[np.float64],
    c: float,
    allowed_gap: float,
    seed: int,
) -> None:
    """Coordinate ascent on the dual, in place on `alpha` and `weights`.

    An example's multipliers sum to at most C; what is left over belongs to its true label, row -1,
    which has no loss and no difference. A step moves weight from the example's least violated
    active row to its most violated one.
    """
    np.random.seed(seed)  # numba's own generator, not NumPy's
    direction = np.empty(len(weights))
    for _ in range(MAX_SWEEPS):
        gap = 0.0
        for block in np.random.permutation(len(starts) - 1):
            up, most, down, least, spare = -1, 0.0, -1, np.inf, c
            for row in range(starts[block], starts[block + 1]):
                violation = loss[row] - _dot(difference[row], weights)
                spare -= alpha[row]
                gap -= alpha[row] * violation
                if violation > most:
                    up, most = row, violation
                if alpha[row] > 0 and violation < least:
                    down, least = row, violation
            gap += c * most
            if spare > 1e-12 * c and least > 0:
                down, least = -1, 0.0
            if most <= least:
                continue
            for d in range(len(weights)):
                gained = np.float64(difference[up, d]) if up >= 0 else 0.0
                direction[d] = gained - (difference[down, d] if down >= 0 else 0.0)
            available = alpha[down] if down >= 0 else spare
            step = min((most - least) / _dot(direction, direction), available)
            for d in range(len(weights)):
                weights[d] += step * direction[d]
            if up >= 0:
                alpha[up] += step
            if down >= 0:
                alpha[down] -= step
        if gap <= allowed_gap:
            return


@vectorised
def _dot(a: NDArray[np.floating], b: NDArray[np.float64]) -> float:
    total = 0.0
    for d in range(len(a)):
        total += a[d] * b[d]
    return total
