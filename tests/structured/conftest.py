import numpy as np
import pytest

from boxseek.methods.structured.features import DenseMap, LabelledImage, WordMap

GRID = 10


def scene(index, kind):
    """One object, whose class is index % 2, on a noisy background."""
    rng = np.random.default_rng(index)
    x, y, width, height = *rng.integers(0, 5, 2), *rng.integers(3, 6, 2)
    label = np.zeros((GRID, GRID), int)
    label[y : y + height, x : x + width] = 1 + index % 2
    if kind == "dense":
        values = 2 * np.eye(3)[label] + rng.normal(0, 0.3, (GRID, GRID, 3))
        features = DenseMap(values.astype(np.float16))
    else:
        row, column = np.indices(label.shape).reshape(2, -1).repeat(3, axis=1)
        word = 4 * label[row, column] + rng.integers(4, size=len(row))
        features = WordMap(np.c_[column, row, word], GRID, words=12)
    xyxy = np.array([[x, y, x + width, y + height]], np.float32)
    return LabelledImage(index, features, xyxy, np.array([index % 2]), np.array([False]))


@pytest.fixture(params=["dense", "words"])
def scenes(request):
    return [scene(index, request.param) for index in range(40)]
