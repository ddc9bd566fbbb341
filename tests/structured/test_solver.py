import itertools

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from boxseek.common.boxes import iou
from boxseek.methods.structured.features import DenseMap, LabelledImage
from boxseek.methods.structured.oracle import Constraints, most_violated
from boxseek.methods.structured.solver import Solver

TRUTHS = [(0, 0, 2, 2), (1, 0, 3, 3), (1, 1, 2, 3), None, None]


def labelled(index, values, boxes, difficult=None):
    flags = np.array(difficult or [False] * len(boxes), bool)
    xyxy = np.array(boxes, np.float32).reshape(-1, 4)
    return LabelledImage(index, DenseMap(values), xyxy, np.zeros(len(boxes), np.int64), flags)


def small_problem():
    rng = np.random.default_rng(0)
    images = []
    for index, truth in enumerate(TRUTHS):
        values = rng.normal(size=(3, 3, 3))
        if truth:
            values[truth[1] : truth[3], truth[0] : truth[2], 0] += 2
        images.append(labelled(index, values.astype(np.float16), [truth] if truth else []))
    return images


def written_out_optimum(images, c):
    """Equations 2 to 4 and 7 with every label of every image, solved in the primal by SLSQP."""
    spans = list(itertools.combinations(range(4), 2))
    labels = [None] + [(x1, y1, x2, y2) for x1, x2 in spans for y1, y2 in spans]

    def feature(image, label):
        if label is None:
            return np.zeros(4)
        inside = image.features.values[label[1] : label[3], label[0] : label[2]].astype(float)
        return np.r_[inside.sum(axis=(0, 1)), inside[..., 0].size] / 9

    def loss(truth, label):
        return 1 - iou(np.array(truth), np.array(label)) if truth and label else truth != label

    rows = [
        np.r_[feature(image, truth) - feature(image, label), np.eye(len(images))[image.index]]
        for image, truth in zip(images, TRUTHS, strict=True)
        for label in labels
    ]
    losses = [float(loss(truth, label)) for truth in TRUTHS for label in labels]
    result = minimize(
        lambda v: v[:4] @ v[:4] / 2 / c + v[4:].sum(),
        np.r_[np.zeros(4), np.ones(len(images))],
        jac=lambda v: np.r_[v[:4] / c, np.ones(len(images))],
        constraints=LinearConstraint(np.array(rows), lb=losses),
        method="SLSQP",
        options={"ftol": 1e-11, "maxiter": 500},
    )
    assert result.success
    return c * result.fun, result.x[:4]


def run(solver, images, rounds=500):
    for _ in range(rounds):
        solver.update(most_violated(images, 0, solver.weights, absent_share=1))
        if solver.converged:
            break
    return solver


@pytest.mark.parametrize("c", [0.1, 3, 100])
def test_the_objective_matches_a_qp_with_every_constraint(c):
    images = small_problem()
    optimum, weights = written_out_optimum(images, c)
    solver = run(Solver(4, c, tolerance=1e-6), images)
    assert solver.converged
    assert solver.objective == pytest.approx(optimum, rel=1e-5)
    np.testing.assert_allclose(solver.best_weights, weights, atol=0.02)


def test_the_gap_brackets_the_optimum_in_every_round_and_after_raising_c():
    images, solver = small_problem(), Solver(4, 1, tolerance=1e-3)
    for c in (1, 30):
        optimum, _ = written_out_optimum(images, c)
        solver.raise_c(c)
        assert not solver.converged
        for _ in range(20):
            run(solver, images, rounds=1)
            assert solver.dual - 1e-5 <= optimum <= solver.objective + 1e-5
        assert solver.converged


def test_sharding_changes_nothing(scenes):
    dimensions = scenes[0].features.cells().shape[1]
    whole, sharded = Solver(dimensions, 1), Solver(dimensions, 1)
    for _ in range(3):
        whole.update(most_violated(scenes, 0, whole.weights, 0.5))
        shards = [scenes[25:], [], scenes[:25]]
        sharded.update(
            Constraints.join([most_violated(s, 0, sharded.weights, 0.5) for s in shards])
        )
    np.testing.assert_equal(vars(sharded), vars(whole))


def test_a_lost_shard_is_refused():
    images = small_problem()
    solver = run(Solver(4, 1), images, rounds=1)
    with pytest.raises(ValueError, match="same 5 examples"):
        run(solver, images[1:])


def test_a_class_without_examples_converges_to_zero():
    solver = run(Solver(4, 1), [])
    assert solver.converged and not solver.best_weights.any()


def test_other_objects_of_the_class_are_not_mistakes():
    values = np.full((6, 6, 1), -36.0)
    values[:2, :2] = values[3:, 3:] = 36
    image = labelled(0, values, [(0, 0, 2, 2), (3, 3, 6, 6)], difficult=[False, True])
    found = most_violated([image], 0, np.array([1.0, 0.0]))
    assert found.loss.tolist() == [0]
    assert not found.difference.any()
