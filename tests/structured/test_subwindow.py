import itertools
import subprocess
import sys

import numpy as np
import pytest

from boxseek.common.boxes import iou
from boxseek.methods.structured import subwindow
from boxseek.methods.structured.subwindow import best_subwindow

MAPS = {
    "noise": lambda rng, shape: rng.normal(size=shape),
    "faint": lambda rng, shape: rng.normal(size=shape) * 0.01,
    "negative": lambda rng, shape: -rng.uniform(0.01, 1, shape),
    "positive": lambda rng, shape: rng.uniform(0, 0.05, shape),
    "zero": lambda rng, shape: np.zeros(shape),
    "constant": lambda rng, shape: np.full(shape, -0.1),
    "tied": lambda rng, shape: rng.integers(-1, 2, shape),
    "sparse": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.1),
    "one row": lambda rng, shape: rng.normal(size=(1, shape[1])),
    "one column": lambda rng, shape: rng.normal(size=(shape[0], 1)),
}


def brute_force(weights, truth):
    """The score of every box."""
    rows, columns = (itertools.combinations(range(side + 1), 2) for side in weights.shape)
    boxes = [(x1, y1, x2, y2) for (y1, y2), (x1, x2) in itertools.product(rows, columns)]
    scores = np.array([weights[y1:y2, x1:x2].sum() for x1, y1, x2, y2 in boxes], float)
    if truth is not None:
        scores += 1 - iou(np.array(boxes, float), truth)
    return dict(zip(boxes, scores, strict=True))


@pytest.mark.parametrize("with_loss", [False, True])
@pytest.mark.parametrize("kind", MAPS)
def test_the_search_is_exact(kind, with_loss, monkeypatch):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        weights = MAPS[kind](rng, rng.integers(1, 12, 2))
        corner = rng.uniform(-1, weights.shape[::-1])
        truth = np.r_[corner, corner + rng.uniform(1, 8, 2)].round(seed % 2) if with_loss else None
        scores = brute_force(weights, truth)
        # As shipped; split down to single boxes; and with a queue that is always full.
        for queue_limit, scan_steps in [(1 << 16, 4096), (1 << 16, 2), (2, 16)]:
            monkeypatch.setattr(subwindow, "QUEUE_LIMIT", queue_limit)
            monkeypatch.setattr(subwindow, "SCAN_STEPS", scan_steps)
            box, score = best_subwindow(weights, truth)
            assert score == pytest.approx(max(scores.values()), abs=1e-9)
            assert score == pytest.approx(scores[tuple(box)], abs=1e-9)


def test_a_large_noisy_map_agrees_with_kadane():
    weights = np.random.default_rng(0).normal(size=(150, 200))
    integral = np.pad(weights.cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    strips = (integral[top + 1 :] - integral[top] for top in range(150))
    best = max((s[:, 1:] - np.minimum.accumulate(s, axis=1)[:, :-1]).max() for s in strips)
    assert best_subwindow(weights)[1] == pytest.approx(best)


def test_lists_and_strided_half_floats_are_accepted():
    weights = [[-1, 2, 3], [-4, 1, -2]]
    assert best_subwindow(weights)[0].tolist() == [1, 0, 3, 1]
    assert best_subwindow(np.array(weights, np.float16).T)[0].tolist() == [0, 1, 1, 3]


@pytest.mark.parametrize(
    ("weights", "truth", "message"),
    [
        ([[1.0, np.nan]], None, "NaN"),
        ([[1.0, -np.inf]], None, "infinity"),
        ([[1e308, 1e308]], None, "overflow"),
        (np.zeros((0, 3)), None, "empty"),
        ([1.0, 2.0], None, "two dimensions"),
        (np.zeros((2, 2, 2)), None, "two dimensions"),
        ([["a"]], None, "real numbers"),
        ([[1.0]], [0, 0, 1], "one box"),
        ([[1.0]], [1, 0, 1, 1], "x1 < x2"),
        ([[1.0]], [0, 0, np.nan, 1], "finite"),
    ],
)
def test_bad_input_is_explained(weights, truth, message):
    with pytest.raises(ValueError, match=message):
        best_subwindow(weights, truth)


def test_the_search_does_not_import_torch():
    code = "import sys, boxseek.methods.structured.subwindow; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
