import numpy as np
import pytest

from boxseek.common.boxes import batched_nms, iou


@pytest.mark.parametrize("count", [0, 1, 300])
@pytest.mark.parametrize("limit", [0, 0.4, 1])
def test_suppression_equals_the_plain_greedy_loop(count, limit):
    random = np.random.default_rng(count)
    low = random.integers(8, size=(count, 2))
    boxes = np.hstack([low, low + random.integers(6, size=(count, 2))]).astype(np.float32)
    scores, groups = random.random(count).round(1), random.integers(3, size=count)
    kept = []
    for row in np.argsort(-scores, kind="stable"):
        if all(groups[k] != groups[row] or iou(boxes[k], boxes[row]) <= limit for k in kept):
            kept.append(row)
    assert batched_nms(boxes, scores, groups, limit).tolist() == kept
